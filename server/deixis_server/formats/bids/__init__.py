"""BIDS-Motion."""
