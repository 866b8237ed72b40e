"""What the rig looks like now, and whether a take recorded now could be trusted."""
