"""The commands that a capture PC needs. The hub's `deixis` command includes them."""
