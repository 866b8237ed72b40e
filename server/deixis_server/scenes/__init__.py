"""Rooms, and what is seen in them. All is right-handed with y up, in metres, as mocap is."""
