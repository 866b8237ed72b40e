"""Time and memory of BVH, C3D, Broadcast WAV and BIDS, each in a process of its own.

`ops/bench formats MINUTES [FORMAT ...]`, on Linux. The session is simulated:
a skeleton of 21 bones and 50 markers at 120 Hz, and two microphones at 48 kHz.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.streams import POSE_CHANNELS, Bone
from deixis_server.datasets import exports
from deixis_server.jobs.work import Work
from deixis_server.session.resampling.coordinate_frames import MOCAP_FRAME
from deixis_server.settings import Settings
from deixis_server.storage.database import Database


def simulate(url: str, minutes: int) -> str:
    # Here, so that the exports' processes do not carry them.
    from tests.support import heads, moving
    from tests.support.bench import Bench, Playback

    loop_s = np.arange(120 * 60) / 120
    poses = heads.poses(moving.dancer(loop_s))
    bones = [Bone(id=n, name=name, parent=moving.PARENTS[n]) for n, name in enumerate(moving.BONES)]
    forms = {
        "skeleton": (poses, {"bones": bones, "bone_space": "global", "channels": POSE_CHANNELS}),
        "marker_set": (poses[:, np.arange(50) % len(bones), :3], {}),
    }
    with closing(Database(url)) as database:
        bench = Bench(database, step_ns=SECOND_NS // 2)
        for kind, (values, more) in forms.items():
            device = moving.Formula(
                lambda time_s, loop=values: loop[np.rint(120 * time_s).astype(int) % len(loop)],
                120,
                name=f"{kind}/main",
                kind=kind,
                rate_hz="120",
                shape=values.shape[1:],
                coordinate_frame=MOCAP_FRAME,
                **more,
            )
            bench.add_agent(kind, device)
        noise = np.random.default_rng(0).integers(-300, 300, (48_000 * 61 * minutes, 2), np.int16)
        bench.add_agent("audio", Playback(noise, 48_000, ("main", "interlocutor"), ppm=50))
        bench.run(3)
        session_id: str = bench.start()
        bench.run(60 * minutes, steps_per_commit=20)
        bench.finish(session_id)
    return session_id


def export(url: str, session_id: str, name: str) -> str:
    """The memory is this process's peak plus that of its largest child."""
    with closing(Database(url)) as database, TemporaryDirectory() as folder:
        request = exports.order(database, session_id, name)
        work = Work(database, Settings(), "bench", request, Path(folder), lambda *_: None)
        file = exports.build(work).file
        size_mb = file.stat().st_size / 1e6 if file else 0
    used = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    took_s = sum(each.ru_utime + each.ru_stime for each in used)
    peak_mb = sum(each.ru_maxrss for each in used) / 1024
    return f"{name}: {took_s:.0f} s of CPU, {peak_mb:.0f} MB of memory, a file of {size_mb:.0f} MB"


if __name__ == "__main__":
    fresh = multiprocessing.get_context("spawn")
    with TemporaryDirectory() as data, ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        url = f"sqlite:///{data}/deixis.sqlite"
        session_id = pool.submit(simulate, url, int(sys.argv[1])).result()
        for name in sys.argv[2:] or ("bvh", "c3d", "bwf", "bids"):
            print(pool.submit(export, url, session_id, name).result(), flush=True)
