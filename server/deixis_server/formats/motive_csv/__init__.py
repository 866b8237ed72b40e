"""The CSV files that Motive exports."""
