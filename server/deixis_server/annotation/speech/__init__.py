"""Speech recognition and word alignment. Heavy libraries are imported only when a model loads."""
