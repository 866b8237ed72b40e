"""XDF and MCAP beside the session zip: `ops/bench containers`."""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from deixis_server.datasets import exports
from deixis_server.jobs.work import Work
from deixis_server.settings import Settings
from deixis_server.storage.database import Database
from tests.support import demo_take

LENGTHS_MIN = (1, 5)


def record(url: str, length_min: int) -> str:
    with closing(Database(url)) as database:
        bench = demo_take.demo_bench(database, 60 * length_min)
        session_id: str = bench.start()
        bench.run(60 * length_min, steps_per_commit=50)
        demo_take.transcribe(bench.finish(session_id))
    return session_id


def export(url: str, session_id: str, name: str, folder: Path) -> str:
    folder.mkdir()
    with closing(Database(url)) as database:
        request, began_s = {"session_id": session_id, "format": name}, time.process_time()
        file = exports.build(Work(database, Settings(), "", request, folder, lambda *_: None)).file
        took_s = time.process_time() - began_s
    assert file
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return f"{took_s:.1f} | {peak_mb:.0f} | {file.stat().st_size / 1e6:.0f}"


if __name__ == "__main__":
    print("| Format | Minutes | CPU, s | Peak memory, MB | File, MB |\n|---|---|---|---|---|")
    for length_min in LENGTHS_MIN:
        # A process for each, so that each peak is its own.
        with (
            tempfile.TemporaryDirectory() as root,
            ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
        ):
            url = f"sqlite:///{root}/deixis.sqlite"
            session_id = pool.submit(record, url, length_min).result()
            for name in ("zip", "xdf", "mcap"):
                figures = pool.submit(export, url, session_id, name, Path(root, name)).result()
                print(f"| {name} | {length_min} | {figures} |", flush=True)
