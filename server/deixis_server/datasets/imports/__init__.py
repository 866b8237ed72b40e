"""Recordings and transcripts from files, placed into sessions."""
