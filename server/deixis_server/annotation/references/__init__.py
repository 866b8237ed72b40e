"""From an utterance to its referring phrases, and from each to the objects that are meant."""
