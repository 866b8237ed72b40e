"""The material of games: sets of pictures or scenes, and their descriptions."""
