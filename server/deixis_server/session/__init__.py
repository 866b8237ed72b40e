"""The read model of a session: all that is known of it, with every correction applied."""
