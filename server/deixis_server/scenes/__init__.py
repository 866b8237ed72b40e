"""Rooms, views and targets. Coordinates are in metres, right-handed with y up, as in mocap."""
