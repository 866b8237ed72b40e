"""The parts of a running hub, which every route can ask for."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends
from starlette.requests import HTTPConnection

from deixis.clocks import SECOND_NS, HostClock
from deixis.errors import NotFoundError, UnavailableError
from deixis.fields import Role
from deixis.rig import Rig
from deixis_server.access.audit import AuditLog
from deixis_server.access.keyring import Keyring
from deixis_server.annotation.label_studio import links
from deixis_server.experiments.games import erasure
from deixis_server.jobs.builds import BuildQueue
from deixis_server.recording.control import Amendment, Control
from deixis_server.recording.ingest.receiver import Receiver
from deixis_server.recording.ingest.writer import Writer
from deixis_server.recording.live.monitor import Monitor
from deixis_server.recording.preflight.report import LOOK_INTERVAL_NS, Preflight
from deixis_server.scenes.commands import SceneCommands
from deixis_server.scenes.live_preview import LatestSamples, LiveSceneBuilder
from deixis_server.scenes.live_scene import CurrentScene, SceneMonitor
from deixis_server.session.amendments import corrections_for
from deixis_server.session.model import Sessions
from deixis_server.session.sync.timeline_process import SharedTimelines
from deixis_server.settings import Settings
from deixis_server.storage import sessions
from deixis_server.storage.calibrations import Calibration
from deixis_server.storage.database import Database

if TYPE_CHECKING:
    from deixis_server.experiments.games.host import Host

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Hub:
    def __init__(self, settings: Settings, database: Database, rig: Rig) -> None:
        self.settings = settings
        self.database = database
        self.keyring = Keyring(database, settings, lambda: self.writer.ingest.recording)
        self.token = self.keyring.owners_token
        self.audit = AuditLog(database)
        # On the data disk: the system's temporary folder is often too small for an hour of audio.
        self.cache: Path = settings.data_folder() / "cache"
        self.writer = Writer(database, HostClock())
        self.monitor = Monitor()
        self.control = Control(database, self.writer, rig, settings.data_folder())
        self.receiver = Receiver(rig, self.writer, self.monitor)
        self.rig = rig
        folder = Path(rig.checks.database_disk) if rig.checks.database_disk else database.folder()
        disk = (folder or settings.data_folder(), folder is not None)
        self.preflight = Preflight(rig, self.writer, self.monitor, *disk)
        self.health = self.preflight.health
        self.sessions = Sessions(database, settings.data_folder(), SharedTimelines())
        self.builds = BuildQueue(database, settings, self.control.note_imports)
        self._amending = threading.Lock()
        self.library, self.recordings = self.sessions.library, self.sessions.recordings
        # The rest of the hub needs a core too.
        self.casting, self.other_renderers = CapacityLimiter(2), CapacityLimiter(1)
        # Not the routes' threads: readers can hold them all, and a press is dated when it runs.
        self._pressing = CapacityLimiter(100)
        self.stage = SceneMonitor(database, self.library, self.writer, self.monitor, self.health)
        self.director = SceneCommands(
            self.library, self.stage, self.receiver.simulators, self.writer
        )
        self.watcher = LiveSceneBuilder(self.library, self.stage, self.glimpse)
        self.preflight.other_checks.append(self.stage.findings)
        self._games: Host | None = None
        self._opening_games = threading.Lock()
        links.publish_hub_url(database, settings.public_url)

    @property
    def games(self) -> "Host":
        """Loaded at first use: a hub that only records is spared 50 MB of libraries."""
        from deixis_server.experiments.games.host import Host

        with self._opening_games:
            self._games = self._games or Host(self.settings)
            return self._games

    async def press(self, act: Callable[[], Result]) -> Result:
        """Record, Stop or a marker."""
        return await to_thread.run_sync(act, limiter=self._pressing)

    def glimpse(self, now: CurrentScene) -> LatestSamples:
        made = self.writer.ingest.calibrations.copy()
        return LatestSamples.of(
            now, self.rig, {role: each.calibration for role, each in made.items()}
        )

    async def recount_gaps(self) -> None:
        """For a session begun before this start. Agents must not wait for it, nor fail with it."""
        if session := self.writer.ingest.recording:
            try:
                recording = await asyncio.to_thread(self.recordings.open, session.id)
            except NotFoundError:  # Its Record has only now been redone, so nothing is stored.
                return
            except Exception:
                log.exception("Could not count the gaps of session %s so far.", session.id)
            else:
                if (now := self.writer.ingest.recording) and now.id == session.id:
                    self.monitor.resume(session, recording.timeline)

    async def keep_watch(self) -> None:
        """Each apart, since the scene may wait for a database that the rig must report on."""

        async def look_at_rig() -> None:
            self.preflight.keep_watch()

        await asyncio.gather(_repeat(look_at_rig, "rig"), _repeat(self.stage.refresh, "scene"))

    async def calibrate(self, wearer: Role, span_ns: int) -> Calibration:
        self.preflight.movement(wearer, 0)  # Refuse before anybody starts to nod.
        await asyncio.sleep(span_ns / SECOND_NS)
        movement = self.preflight.movement(wearer, span_ns)
        made = await asyncio.to_thread(movement.solve, self.writer.clock.now().epoch)
        await asyncio.to_thread(self.writer.perform, lambda ingest, _at: ingest.calibrate(made))
        return made.calibration

    def amend(self, session_id: str, amendment: Amendment) -> sessions.StoredSession:
        with self._amending:
            with self.database.read() as tx:
                session = sessions.get(tx, session_id)
            corrections = corrections_for(self.recordings, self.library, session, amendment)
            return self.control.amend(session_id, amendment, corrections)

    def erase_builds(self, build_ids: Collection[str]) -> None:
        """With their files, and the games that were dealt from those that are releases."""
        erasure.forget_releases(self.database, self.settings, build_ids)
        self.builds.discard(build_ids)

    def scratch(self) -> Path:
        self.cache.mkdir(parents=True, exist_ok=True)
        return self.cache


async def _repeat(look: Callable[[], Awaitable[object]], subject: str) -> None:
    failing = False
    while True:
        await asyncio.sleep(LOOK_INTERVAL_NS / SECOND_NS)
        try:
            await look()
        except UnavailableError:  # The preflight already says that the database is away.
            pass
        except Exception:  # The dashboard meets the same fault when it asks.
            if not failing:
                log.exception("The %s cannot be watched.", subject)
            failing = True


async def _hub(connection: HTTPConnection) -> Hub:
    hub: Hub = connection.app.state.hub
    return hub


HubParam = Annotated[Hub, Depends(_hub)]
