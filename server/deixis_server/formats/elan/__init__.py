"""ELAN's EAF files."""
