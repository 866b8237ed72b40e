"""Reads a stream as a researcher asks for it: by timecode, at a rate, in one frame."""
