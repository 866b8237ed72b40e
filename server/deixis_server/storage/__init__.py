"""The database: its tables and all SQL. One schema serves PostgreSQL and SQLite."""
