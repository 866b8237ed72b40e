"""Sends tasks to Label Studio, and takes in the annotators' answers."""
