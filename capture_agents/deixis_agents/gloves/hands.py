"""A hand as MANUS describes it: 25 nodes, and 20 ergonomics values."""

from deixis.streams import Bone

SIDES = ("left", "right")
FINGERS = ("Thumb", "Index", "Middle", "Ring", "Little")
ERGONOMICS = ("spread", "mcp", "pip", "dip")

_JOINTS = ("Metacarpal", "Proximal", "Intermediate", "Distal", "Tip")


def _nodes() -> tuple[Bone, ...]:
    nodes = [Bone(id=0, name="Wrist", parent=None)]
    for finger in FINGERS:
        for joint in _JOINTS:
            if (finger, joint) != ("Thumb", "Intermediate"):
                parent = 0 if joint == _JOINTS[0] else len(nodes) - 1
                nodes.append(Bone(id=len(nodes), name=finger + joint, parent=parent))
    return tuple(nodes)


NODES = _nodes()
