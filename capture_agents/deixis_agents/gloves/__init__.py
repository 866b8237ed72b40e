"""Gloves that do not come through Motive: over OSC, or OpenGloves on a serial port."""
