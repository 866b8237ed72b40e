"""Deixis as a lab runs it: PostgreSQL with its default settings, a hub, and agents."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from benchmarks import rig
from benchmarks.children import Child
from deixis.clocks import SECOND_NS
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage.database import Database
from tests.support.processes import DEIXIS, TOKEN, Processes, RunningHub, until

PATIENCE_S = 900


@dataclass(frozen=True)
class Setup:
    """What every row is given. The numbers are the command's options."""

    folder: Path
    arrays: rig.Arrays
    postgres: Any
    runs: int
    seconds: float
    rigs: int
    load_seconds: float
    minutes: int
    sessions: int

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            yield folder
        finally:
            shutil.rmtree(folder)

    @contextmanager
    def database(self) -> Iterator[str]:
        url = self.postgres.new_database()
        try:
            yield url
        finally:
            server, _, name = url.rpartition("/")
            sql(f"{server}/postgres", f"DROP DATABASE {name} WITH (FORCE)")


def tell(news: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {news}", file=sys.stderr, flush=True)


def sql(url: str, statement: str) -> Any:
    """The first value of the answer, if it has one."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.encode())
        return cursor.fetchall()[0][0] if cursor.description else None


class Stack:
    def __init__(self, setup: Setup, url: str, folder: Path, exits: ExitStack, program: str):
        self.url = url
        self.processes = exits.enter_context(closing(Processes()))
        self.hub = RunningHub(self.processes, folder, url, program=program)
        self.agents: list[Child] = []
        self._setup, self._folder, self._exits = setup, folder, exits
        exits.callback(self.hub.http.close)

    def start_agents(self, names: Sequence[str], *options: str) -> None:
        for name in names:
            given = (self._setup.arrays.folder, name, self.hub.url, TOKEN, self._folder / name)
            self.agents.append(self._exits.enter_context(closing(Child("agent", *given, *options))))
        expected = sum(len(rig.sources_of(name)) for name in names)

        def are_live() -> bool:
            time.sleep(0.5)
            return bool(sum(s["live"] for s in self.hub.get("/rig")["streams"]) >= expected)

        until(are_live, PATIENCE_S)

    def parts(self) -> dict[str, list[int]]:
        lock = Path(sql(self.url, "SHOW data_directory")) / "postmaster.pid"
        return {
            "agents": [agent.pid for agent in self.agents],
            "hub": [self.hub.process.pid],
            "Postgres": [int(lock.read_text().split()[0])],
        }

    def finish(self, session_id: str) -> list[Any]:
        """Completes the session, and gives what each agent has to tell."""
        self.hub.http.post(f"/sessions/{session_id}/stop").raise_for_status()

        def is_complete() -> bool:
            time.sleep(0.2)
            for agent in self.agents:
                agent.check()
            return bool(self.hub.progress(session_id)["state"] == "complete")

        until(is_complete, PATIENCE_S)
        for agent in self.agents:
            agent.stop()
        return [agent.hear() for agent in self.agents]

    def check(self, session_id: str) -> tuple[int, int]:
        """The samples stored and the samples lost. Raises if any is not as it was sent."""
        stored = lost = 0
        with closing(Database(self.url)) as database:
            recording = Recordings(database).open(session_id)
            for stream in recording.timeline.streams:
                if not (source := rig.BY_NAME.get(stream.description.name.partition("/")[2])):
                    continue
                count, following = 0, None
                for block in recording.read(stream):
                    first = int(block.per_sample["frame"][0])
                    if following not in (None, first):
                        lost += abs(first - following)
                    self._setup.arrays.check(source, first, block.per_row["values"])
                    count, following = count + len(block), first + len(block)
                # What is missing at the ends, past the frame or millisecond that may fall outside.
                due = recording.timeline.duration_ns * source.rate_hz // SECOND_NS
                lost += max(0, due - count - 1 - source.rate_hz // 1000)
                stored += count
        return stored, lost


@contextmanager
def running(setup: Setup, url: str | None = None, program: str = DEIXIS) -> Iterator[Stack]:
    """On a new database, unless one is named."""
    with ExitStack() as exits:
        url = url or exits.enter_context(setup.database())
        yield Stack(setup, url, exits.enter_context(setup.scratch()), exits, program)
