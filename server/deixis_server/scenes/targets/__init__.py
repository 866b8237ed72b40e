"""Finds the objects that participants look at and point at."""
