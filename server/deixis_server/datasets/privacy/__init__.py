"""What participants agreed to, what is personal, and erasing it."""
