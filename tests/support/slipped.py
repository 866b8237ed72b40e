"""A take of two people in a room of four walls, in which main's headset slips."""

import math

from tests.support import heads, lab
from tests.support.staged import Standing, at, hall, hold

SLIP_S, TAKE_S = 4, 7


def four_walls(name="Hall", apart_m=6.5):
    room = hall(name, mocap_origin=at(0, 0, 0))
    walls = [
        room.objects[0].model_copy(
            update={"name": f"{name}{n}", "pose": at(apart_m * x, 0, apart_m * z, 90 * x)}
        )
        for n, (x, z) in enumerate([(-1, 0), (1, 0), (0, -1), (0, 1)])
    ]
    return room.model_copy(update={"objects": tuple(walls)})


def slipped_take(bench, room=None, **details):
    """It is still being recorded."""
    hold(bench, "room", room or four_walls())
    bench.add_agent("motive", lab.Mocap())
    bench.add_agent("other", Standing("interlocutor", at(3, 0, 3)))
    headset = bench.add_agent("quest", lab.Headset(late_ms=30)).device
    headset.gaze = lambda time_s: (1e-3 * math.sin(9 * time_s), 0, -1)
    bench.calibrate()
    bench.watching = True
    session_id = bench.start(room="Hall", **details)
    bench.run(SLIP_S)
    headset.room = heads.ROOM @ heads.transform((0.3, 0, 0.2), (0, 25, 0))
    bench.run(TAKE_S - SLIP_S)
    bench.watching = False
    return session_id
