"""Ranks a room's objects as the referents of a phrase, and says why."""
