"""Computes each complete session's timeline, so that whoever opens it first need not wait.

When idle, it adds checksums to batches that an earlier version of Deixis stored.
"""

import importlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deixis.errors import NotFoundError, UnavailableError
from deixis_server.session.model import Sessions
from deixis_server.session.samples.damage import OldBatches
from deixis_server.storage import sessions, timelines
from deixis_server.storage.database import Database

log = logging.getLogger(__name__)

_EVERY_S = 1


class Preparer:
    def __init__(self, database: Database, opener: Sessions) -> None:
        self._database = database
        self._opener = opener
        self._old_batches = OldBatches(database)
        self._seen: set[tuple[str, int]] = set()
        self._failed: set[tuple[str, int]] = set()

    def step(self) -> None:
        """Prepares one session.

        One whose revision is still rising, as a backlog comes in, must wait.
        """
        with self._database.read() as tx:
            missing = timelines.missing(tx)
        ready, self._seen = self._seen - self._failed, set(missing)
        if due := next((each for each in missing if each in ready), None):
            try:
                self._opener.open(due[0]).quality  # noqa: B018
            except (UnavailableError, NotFoundError):
                pass
            except Exception:  # A user who opens it gets the same error.
                log.exception("Could not compute the timeline of session %s.", due[0])
                self._failed.add(due)
        else:
            self._old_batches.step()

    def warm_up(self) -> None:
        """Imports the mesh reader, which takes longer than all the rest of opening a room."""
        with self._database.read() as tx:
            has_sessions = sessions.count(tx) > 0
        if has_sessions:
            importlib.import_module("deixis_server.scenes.rooms.gltf")

    @contextmanager
    def running(self) -> Iterator[None]:
        stopping = threading.Event()

        def run() -> None:
            with suppress(UnavailableError):
                self.warm_up()
            while not stopping.wait(_EVERY_S):
                with suppress(UnavailableError):
                    self.step()

        # Never joined, so that a stopping hub does not wait for an hour's timeline.
        threading.Thread(target=run, name="preparer", daemon=True).start()
        try:
            yield
        finally:
            stopping.set()
