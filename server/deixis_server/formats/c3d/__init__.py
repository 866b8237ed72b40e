"""C3D, for markers."""
