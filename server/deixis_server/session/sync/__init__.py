"""Gives every sample its session time and error bound, and finds the gaps."""
