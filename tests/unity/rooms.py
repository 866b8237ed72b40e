"""A lab's Unity project, in Unity's axes: x right, y up, z forward.

The tracking space stands at (1, 0, -2), turned 90 degrees to the right. So the camera is at
(1.25, 1.5, -2.5) and looks along +x, with +z on its left.
"""

import base64

import numpy as np

RED, GREEN, BLUE, YELLOW = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0)
# As one who faces it sees it: red at the top left.
PAINTING = np.array([[RED, GREEN], [BLUE, YELLOW]], np.uint8).repeat(32, 0).repeat(64, 1)
_TEXTURE = {"width": 128, "height": 64, "rgb": base64.b64encode(PAINTING[::-1].tobytes()).decode()}


def thing(name, position=(0, 0, 0), *children, **more):
    return {"name": name, "position": position, "children": children, **more}


def cube(name, position=(0, 0, 0), scale=(1, 1, 1), *children, **more):
    return thing(name, position, *children, mesh="cube", scale=scale, **more)


def picture(name, position, **more):
    return thing(name, position, mesh="quad", texture=_TEXTURE, **more)


def sim(kind, *flags, **others):
    return {"components": {"SimObjPhysics": {"Type": kind, **dict.fromkeys(flags, True)}, **others}}


def marked(**values):
    return {"components": {"DeixisObject": values}}


def bridge(settings):
    sources = {"DeixisHeadset": {}, "DeixisQuestPro": {}, "DeixisScene": {"longestTexturePx": 32}}
    return thing("Deixis", components={"DeixisAgent": settings, **sources})


_CAMERA = {"Camera": {"fieldOfView": 96.5, "cullingMask": ~(1 << 9)}}
RIG = thing(
    "TrackingSpace",
    (1, 0, -2),
    thing("Head", (0.5, 1.5, 0.25), components=_CAMERA),
    cube("Controller", (0.5, 1.5, 0.6), (0.2, 0.2, 0.2)),
    euler=(0, 90, 0),
)
_SMALL = (0.25, 0.25, 0.25)
LOUNGE = [
    cube("Floor", (0, -0.5, 0), (12, 1, 12), static=True),
    cube("Rug", (2, 0, 1), (2, 0.02, 1), static=True, colour=(0.5, 0.25, 1)),
    cube("Wall", (5.5, 1.5, 0), (0.5, 3, 12)),
    cube("Wall", (-5.5, 1.5, 0), (0.5, 3, 12)),
    picture("Painting", (5, 1.5, -2.5), euler=(0, 90, 0), scale=(2, 1, 1), kept="on the card"),
    picture("Poster", (-5, 1.5, 0), tiling=(0.5, 0.5, 0.5, 0)),
    cube("Vase", (3.25, 1.5, -0.5), (0.5, 0.5, 0.5)),
    cube("Decoy", (3.25, 1.5, -4.5), (0.5, 0.5, 0.5)),
    thing("Table", (-2, 0.5, 2), cube("Top"), **sim("DiningTable", "IsReceptacle", "IsMoveable")),
    thing(
        "Cup",
        (-2, 1, 2.25),
        cube("Mesh", scale=_SMALL),
        **sim("Cup", "IsPickupable", Rigidbody={}),
    ),
    thing(
        "Cabinet",
        (-3, 0.5, -3),
        cube("Body"),
        cube("Door", (0, 0, 0.55), (1, 1, 0.1), colour=(1, 0, 0)),
        **sim("Cabinet", "IsOpenable"),
    ),
    cube("Lamp", (-4, 1, 0), _SMALL, **sim("FloorLamp", "IsToggleable")),
    thing(
        "Group",
        (-1, 1, 4),
        cube("Arm", (1, 0, 0), _SMALL, euler=(0, 0, 90)),
        scale=(-2, 1, 1),
        **marked(objectName=' Nalle "å"\\\n', kind="TeddyBear", pickupable=True),
    ),
    thing(
        "Plant",
        (-4, 0.5, 4),
        cube("Fine", shader="Leaves", vertex_colour=(0, 1, 0.2), kept="on the card"),
        cube("Coarse", scale=(3, 3, 3)),
        components={"LODGroup": {}},
    ),
    cube("Cat", (-4, 0.5, -5), (0.5, 1, 2), skinned=True, vertex_colour=(1, 0, 0)),
    cube("Statue", (0, 1, 5), (1, 2, 0.5), kept="nowhere"),
    # None of these is a thing in the room.
    thing("Menu", (2, 1.5, -2.5), cube("Button"), **marked(ignore=True)),
    cube("Glass", (3, 1.5, -2.5), colour=(1, 1, 1, 0)),
    cube("Trigger", (3, 1.5, -2.5), layer=9),
    cube("Shade", (3, 1.5, -2.5), renderer={"shadowCastingMode": "ShadowsOnly"}),
]
TEDDY = 'Nalle "å"\\'
IN_LOUNGE = {each["name"] for each in LOUNGE[:-4]} - {"Group"} | {"Wall#2", TEDDY}


def scenes(bridge):
    return {
        "FloorPlan1_physics": [bridge, RIG, *LOUNGE],
        "Kitchen": [RIG, cube("Pan", (3, 1.5, -2.5), _SMALL), cube("world", (0, -1, 0))],
        "Void": [RIG],
    }


def one_cube(bridge):
    return {"Cell": [bridge, RIG, cube("Cube")]}
