"""Receives the agents' ticks, checks them, and writes them to the database."""
