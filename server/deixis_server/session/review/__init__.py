"""What the review and study pages show."""
