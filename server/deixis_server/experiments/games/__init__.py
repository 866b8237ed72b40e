"""Director and Matcher games, after Wang and Rambow (arXiv 2608.23978)."""
