"""The writer thread, which applies Record, Stop and all ticks in order, and commits them."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from deixis.clocks import HostClock, Instant
from deixis.errors import ConflictError, DeixisError, NotFoundError, UnavailableError, first_line
from deixis.wire import WINDOW_BYTES, Ack, ClockReport, TickHeader, Topic
from deixis_server.recording.ingest.commit import Commit
from deixis_server.recording.ingest.hub_clock import HubClock
from deixis_server.recording.ingest.state import IngestState
from deixis_server.recording.ingest.validation import CheckedTick
from deixis_server.storage.database import Database
from deixis_server.storage.findings import Finding

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_GROUP_S = 0.05
_RETRY_S = 0.5
_ANSWER_WITHIN_S = 10


@dataclass(eq=False)
class Link:
    """One connection of an agent. `acknowledge` is called on the writer's thread."""

    agent: str
    run: str
    acknowledge: Callable[[Ack], object]
    unsettled: deque[tuple[CheckedTick, int]] = field(default_factory=deque)
    # Only the event loop changes the first counter, and only the writer's thread changes the
    # others.
    received_bytes: int = 0
    settled_bytes: int = 0
    acknowledged_bytes: int = 0
    topics: frozenset[Topic] = frozenset()

    @property
    def is_overfull(self) -> bool:
        """Whether the agent has sent far more unacknowledged data than its window allows."""
        return self.received_bytes - self.acknowledged_bytes > 2 * WINDOW_BYTES


class Writer:
    """Runs the commands that other threads queue. It answers and acknowledges after the commit."""

    def __init__(self, database: Database, host_clock: HostClock) -> None:
        self._database = database
        self.ingest = IngestState(database)
        self.clock = HubClock(host_clock, self.ingest.latest_hub_ns)
        self.committed_hub_ns: dict[str, int] = {}
        self.failure: str | None = None
        self.cycled_hub_ns = self.clock.now().ns
        self._order = threading.Lock()
        self._commands: deque[Callable[[], None]] = deque()
        self._links: dict[Link, None] = {}
        self._acks: dict[Link, TickHeader] = {}
        self._answers: list[Callable[[], None]] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(timeout=5)

    def greet(self, link: Link) -> None:
        self._commands.append(partial(self.ingest.greet, link.agent))

    def probe(self, link: Link, report: ClockReport) -> None:
        self._commands.append(partial(self.ingest.probe, link.agent, report))

    def note(self, findings: list[Finding], outage_since_ns: int) -> None:
        with self._order:
            now = self.clock.now()
            self._commands.append(partial(self.ingest.note, findings, now, outage_since_ns))

    def receive(self, link: Link, tick: CheckedTick, size: int) -> None:
        now = self.clock.now()
        link.received_bytes += size

        def command() -> None:
            self.ingest.see(link.agent, link.run, tick, now)
            link.unsettled.append((tick, size))
            self._links[link] = None

        self._commands.append(command)

    def submit(self, change: Callable[[IngestState, Instant], Result]) -> "Future[Result]":
        """Queue a change, such as Record or Stop. It is dated now, however late it is committed."""
        return self.submit_dated(change)[0]

    def submit_dated(
        self, change: Callable[[IngestState, Instant], Result]
    ) -> "tuple[Future[Result], Instant]":
        answer: Future[Result] = Future()

        def command(at: Instant) -> None:
            try:
                result = change(self.ingest, at)
            except (ConflictError, NotFoundError) as error:
                answer.set_exception(error)
            else:
                self._answers.append(partial(answer.set_result, result))

        with self._order:
            self._commands.append(partial(command, now := self.clock.now()))
        return answer, now

    def perform(self, change: Callable[[IngestState, Instant], Result]) -> Result:
        return self.await_answer(self.submit(change))

    def await_answer(self, answer: "Future[Result]") -> Result:
        try:
            return answer.result(timeout=_ANSWER_WITHIN_S)
        except TimeoutError:
            raise UnavailableError(
                "The database is not taking writes. The request stands and will be stored when "
                "it does; keep the hub running, and the agents keep every sample until then."
            ) from None

    def cycle(self) -> None:
        """Run the queued commands, store or drop the waiting ticks, and commit."""
        # These commands include every Record from before `now`, so no tick that a session needs is
        # dropped.
        with self._order:
            now, waiting = self.clock.now(), len(self._commands)
        for _ in range(waiting):
            self._commands[0]()
            self._commands.popleft()
        for link in list(self._links):
            while link.unsettled:
                tick, size = link.unsettled[0]
                if not self.ingest.settle(link.agent, link.run, tick, now):
                    break
                link.unsettled.popleft()
                link.settled_bytes += size
                self._acks[link] = tick.header
            if not link.unsettled:
                del self._links[link]

        self._database.confirm_hub_lock()
        pending = self.ingest.pending
        pending.commit(self._database)
        self.ingest.pending = Commit()
        self.cycled_hub_ns = self.clock.now().ns
        for batch in pending.batches:
            info = batch.info
            if (
                info.sample_count
                or not self.ingest.catalogue[info.stream_id].description.continuous
            ):
                self.committed_hub_ns[info.stream_id] = self.cycled_hub_ns
        acks, answers, self._acks, self._answers = self._acks, self._answers, {}, []
        for answer in answers:
            answer()
        for link, header in acks.items():
            link.acknowledged_bytes = link.settled_bytes
            hold = self.ingest.hold_for(link.agent)
            link.acknowledge(Ack(run=header.run, sequence=header.sequence, hold=hold))

    def _run(self) -> None:
        while not self._stopping.wait(_RETRY_S if self.failure else _GROUP_S):
            self._try_cycle()
        self._try_cycle()

    def _try_cycle(self) -> None:
        try:
            self.cycle()
        except Exception as error:
            if self.failure is None:
                unforeseen = not isinstance(error, DeixisError)
                log.error("Nothing is being stored: %s", first_line(error), exc_info=unforeseen)
            self.failure = first_line(error)
        else:
            if self.failure:
                log.info("Storing again.")
            self.failure = None
