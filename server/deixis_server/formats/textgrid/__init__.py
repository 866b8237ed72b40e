"""Praat's TextGrid files."""
