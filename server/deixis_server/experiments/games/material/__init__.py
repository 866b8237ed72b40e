"""What games are played on: sets of pictures or scenes, and their descriptions."""
