"""Frozen, anonymous datasets."""
