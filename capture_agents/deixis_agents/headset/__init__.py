"""A Quest Pro, from a sender of our OSC schema or from Steam Link."""
