"""The worker process of one build.

It reads its order from standard input, and reports on standard output, in lines of JSON.
"""

import atexit
import gc
import hashlib
import importlib
import json
import os
import shutil
import sys
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any, TextIO

from deixis.errors import DeixisError, UnavailableError, first_line
from deixis_server.building import SPARE_BYTES, Outcome, Work
from deixis_server.priority import lower_own_priority
from deixis_server.settings import Settings
from deixis_server.storage.database import Database

_MODULES = {
    "export": "deixis_server.exports.exporting",
    "release": "deixis_server.releases.freezing",
    "import": "deixis_server.imports.importing",
    "withdrawal": "deixis_server.privacy.withdrawal",
}
_REPORT_EVERY_S = 0.2
# The database is often on the same disk, and a full one stops the recording.


class _Reporter:
    def __init__(self, channel: TextIO, folder: Path, spare_bytes: int) -> None:
        self._spare_bytes = spare_bytes
        self._channel = channel
        self._folder = folder
        self._reported_s = 0.0

    def __call__(self, share: float, detail: str = "", /) -> None:
        if time.monotonic() - self._reported_s < _REPORT_EVERY_S:
            return
        self._reported_s = time.monotonic()
        if shutil.disk_usage(self._folder).free < self._spare_bytes:
            raise UnavailableError(
                "The hub's disk has under 1 GB left, which is kept for recording. Free some."
            )
        self.say(progress=min(max(float(share), 0), 1), detail=detail)

    def say(self, **changes: Any) -> None:
        print(json.dumps(changes), file=self._channel, flush=True)


def _build(order: dict[str, Any], folder: Path, progress: _Reporter) -> dict[str, Any]:
    settings = Settings(**order["settings"])
    build = importlib.import_module(_MODULES[order["kind"]]).build
    progress(0)
    with closing(Database(order["database_url"])) as database:
        outcome: Outcome = build(
            Work(database, settings, order["id"], order["request"], folder, progress)
        )
    done = {"state": "done", "progress": 1.0, "detail": "", "result": outcome.result}
    if outcome.file:
        with outcome.file.open("r+b") as file:
            done["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
            os.fsync(file.fileno())
        done |= {"file_name": outcome.file.name, "size": outcome.file.stat().st_size}
    return done


def _end_with_the_hub() -> None:
    # Unbuffered: a thread that holds the buffer's lock would abort an ordinary exit.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    lower_own_priority()
    atexit.register(gc.freeze)  # The next build waits for this process to end.
    # Libraries print, also from C.
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    order = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_the_hub, daemon=True).start()
    folder = Path(order["folder"])
    reporter = _Reporter(channel, folder, 0 if order["kind"] == "withdrawal" else SPARE_BYTES)
    try:
        reporter.say(**_build(order, folder, reporter))
    except DeixisError as error:
        reporter.say(state="failed", detail=first_line(error))
    except Exception as error:
        reporter.say(state="failed", detail=f"Unexpected: {first_line(error)}. See the hub's log.")
        raise


if __name__ == "__main__":
    main()
