"""Deixis beside Lab Streaming Layer and MCAP, from the same arrays. See docs/speed.md."""
