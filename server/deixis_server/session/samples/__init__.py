"""Reads a session's stored samples, with their times and corrections."""
