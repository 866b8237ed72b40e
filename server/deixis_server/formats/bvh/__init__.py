"""BVH, for skeletons."""
