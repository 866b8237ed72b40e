"""MIDI timecode, from a MIDI-to-serial adapter."""
