"""Open Sound Control over UDP, as headsets and gloves send it."""
