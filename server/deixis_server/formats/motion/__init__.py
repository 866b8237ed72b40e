"""What the motion formats share: BVH, C3D, BIDS-Motion and Motive's CSV."""
