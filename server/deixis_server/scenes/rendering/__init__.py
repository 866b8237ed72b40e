"""Draws a view of a room from a camera."""
