"""Finds the referring phrases of an utterance, and the objects that each phrase refers to."""
