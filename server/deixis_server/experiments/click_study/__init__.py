"""The click study, a human baseline: people read a phrase, and click on what it refers to."""
