"""Keeping an installation: backups, checks of what is stored, and what is wrong with it."""
