"""The grounding benchmark, the click study and the games, with what they share."""
