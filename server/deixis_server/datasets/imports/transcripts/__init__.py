"""Stores an imported transcript in a session."""
