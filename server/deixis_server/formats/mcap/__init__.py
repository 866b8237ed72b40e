"""MCAP, for Foxglove and Rerun."""
