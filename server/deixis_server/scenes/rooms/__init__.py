"""Rooms and their objects: their files, their geometry, and the lab's room library."""
