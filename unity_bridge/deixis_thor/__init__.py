"""Drives AI2-THOR: loads and arranges its rooms, streams them, and draws recorded instants."""
