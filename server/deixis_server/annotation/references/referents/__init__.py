"""Ranks a room's objects as the referents of a phrase, and gives the evidence for each."""
