"""Drives AI2-THOR. Only `unity` and what it imports need the `thor` extra."""
