"""Participants' consent and withdrawal, and the erasure of their data."""
