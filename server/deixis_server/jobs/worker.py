"""The worker process. Its duties fail, retry and report independently of each other."""

import itertools
import logging
import os
import shutil
import socket
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from filelock import FileLock, Timeout

import deixis
from deixis.errors import DeixisError, UnavailableError, first_line
from deixis.hub_calls import call
from deixis_server.annotation.label_studio import links
from deixis_server.annotation.speech.transcriber import Transcriber
from deixis_server.datasets.privacy.erasure import forget_cached
from deixis_server.jobs.build_files import RemoteBuildFiles
from deixis_server.jobs.child_process import call_by_name, end_children, run_in_child
from deixis_server.jobs.label_studio_sync import LabelStudioSync
from deixis_server.jobs.live_transcription import LiveTranscription
from deixis_server.jobs.priority import lower_own_priority
from deixis_server.jobs.references import Referencing
from deixis_server.jobs.session_jobs import worker_service
from deixis_server.jobs.transcription import Transcription
from deixis_server.jobs.work import SPARE_BYTES, WORKER_BUILDS
from deixis_server.session.cache import digest
from deixis_server.session.model import Sessions
from deixis_server.settings import Settings
from deixis_server.storage import services
from deixis_server.storage.database import Database
from deixis_server.storage.services import LABEL_STUDIO, SPEECH, Service

log = logging.getLogger(__name__)

_BUILD_WORKER = "deixis_server.jobs.build_worker:run"
_STEP_S = 1
_RETRY_S = 5
_MODEL_RETRY_S = 60
_LEASE, _LIVE_LEASE = "label_studio lease", "live lease"


def run_worker(settings: Settings, stopping: threading.Event) -> None:
    lower_own_priority()
    with closing(Database(settings.store_url())) as database, _claim_name(settings) as name:
        log.info("Worker %s is running.", name)
        _Worker(database, settings, name, stopping).run()


@contextmanager
def _claim_name(settings: Settings) -> Iterator[str]:
    """A name that outlasts a restart lets a worker resume its job at once."""
    if settings.worker_name:
        yield settings.worker_name
        return
    # The locks keep apart only workers of one data folder. Under one name, a living worker would
    # hide a dead one, whose job nobody would take over.
    place = zlib.crc32(bytes(settings.data_folder()))
    for slot in itertools.count(1):
        lock = FileLock(settings.data_folder() / f"worker-{slot}.lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        try:
            yield f"{socket.gethostname()}-{place:08x}-{slot}"
        finally:
            lock.release()
        return


class _Worker:
    def __init__(
        self, database: Database, settings: Settings, name: str, stopping: threading.Event
    ) -> None:
        self._database = database
        self._settings = settings
        self._name = name
        self._builder = services.BUILD_WORKER + name
        self._build_root = settings.data_folder() / WORKER_BUILDS / digest(name)
        self._stopping = stopping
        self._reports: dict[str, Service] = {}
        self._leases: set[str] = set()
        self._live: LiveTranscription | None = None
        self._transcription: Transcription | None = None
        self._transcriber: Transcriber | None = None
        self._correction: LabelStudioSync | None = None

    def run(self) -> None:
        for service, duty in ((SPEECH, self._transcribe), (LABEL_STUDIO, self._correct)):
            threading.Thread(target=self._repeat, args=(service, duty), daemon=True).start()
        (building := threading.Thread(target=self._keep_building, daemon=True)).start()
        while True:
            try:
                self._heartbeat()
            except UnavailableError:  # The duties meet the same failure, and log it.
                self._leases = set()
            if self._stopping.wait(_STEP_S):
                break
        end_children()
        building.join(_RETRY_S)  # It deletes the files of its builds.
        if self._transcription:
            self._transcription.close()
        with suppress(UnavailableError), self._database.write() as tx:
            for name in [*self._reports, worker_service(self._name), self._builder, *self._leases]:
                services.withdraw(tx, name)

    def _heartbeat(self) -> None:
        with self._database.write() as tx:
            own = Service(
                name=worker_service(self._name), state="ready", message=deixis.__version__
            )
            for report in [own, *list(self._reports.values())]:
                services.report(tx, report)
            settings = self._settings
            wanted = [_LEASE] * bool(settings.label_studio_url and settings.label_studio_token)
            wanted += [_LIVE_LEASE] * bool(settings.live_transcription and self._live)
            self._leases = {each for each in wanted if services.hold_lease(tx, each, self._name)}

    def _repeat(self, service: str, duty: Callable[[], None]) -> None:
        while not self._stopping.is_set():
            try:
                duty()
                pause_s = _STEP_S
            except Exception as error:
                foreseen = isinstance(error, DeixisError)
                message = first_line(error) if foreseen else f"Unexpected: {first_line(error)}"
                self._report(service, "failed", message, traceback=not foreseen)
                pause_s = (
                    _MODEL_RETRY_S if service == SPEECH and not self._transcriber else _RETRY_S
                )
            self._stopping.wait(pause_s)

    def _report(
        self, service: str, state: services.State, message: str, traceback: bool = False
    ) -> None:
        report = Service(name=service, state=state, message=message.replace("\0", ""))
        if self._reports.get(service) != report:
            level = logging.WARNING if state in ("failed", "absent") else logging.INFO
            log.log(level, "%s: %s", service, message, exc_info=traceback)
        self._reports[service] = report

    def _keep_building(self) -> None:
        """Without a token, a worker leaves exports, imports and releases to others."""
        said = ""
        shutil.rmtree(self._build_root, ignore_errors=True)
        while self._settings.token and self._database.is_postgres:
            try:
                self._build(self._settings.token.get_secret_value())
                return
            except Exception as error:
                if said != (said := first_line(error)) and not self._stopping.is_set():
                    log.warning("This worker takes no builds for now: %s", said)
            if self._stopping.wait(_RETRY_S):
                return

    def _build(self, token: str) -> None:
        hub_url = os.environ.get("DEIXIS_HUB") or links.hub_url(self._database)
        # Only its own role says that participants' files may come to this PC.
        if call(hub_url, token, "GET", "/access")["role"] != "worker":
            return
        if shutil.disk_usage(self._settings.data_folder()).free < SPARE_BYTES:
            raise UnavailableError("This PC's disk has under 1 GB left. Free some.")
        files = RemoteBuildFiles(self._builder, self._build_root, hub_url, token)
        log.info("Taking builds of the hub at %s.", hub_url)
        try:
            arguments = _BUILD_WORKER, self._database.url, self._settings, files
            run_in_child("Building", call_by_name, *arguments)
        finally:
            shutil.rmtree(self._build_root, ignore_errors=True)
            with self._database.write() as tx:
                services.withdraw(tx, self._builder)

    def _transcribe(self) -> None:
        forget_cached(self._database, self._settings)
        model = self._settings.whisper_model
        if self._transcriber is None:
            self._report(SPEECH, "busy", f"Loading {model}. The first time, it is downloaded.")
            self._transcriber = Transcriber(self._settings)
        if self._transcription is None:
            sessions = Sessions(self._database, self._settings.data_folder())
            later = [Referencing(self._database, self._settings).job(sessions)]
            self._transcription = Transcription(sessions, self._transcriber, self._name, later)
            self._live = LiveTranscription(sessions, self._transcriber)
        self._transcription.sweep()
        if self._live and _LIVE_LEASE in self._leases:
            self._live.step()
        self._report(SPEECH, "ready", f"Transcribing with {model}.")

    def _correct(self) -> None:
        url, token = self._settings.label_studio_url, self._settings.label_studio_token
        if not (url and token):
            return
        if _LEASE not in self._leases:
            self._reports.pop(LABEL_STUDIO, None)
            return
        if self._correction is None:
            self._correction = LabelStudioSync(
                self._database, self._settings, url, token.get_secret_value()
            )
        summary = self._correction.step(
            lambda: _LEASE in self._leases and not self._stopping.is_set()
        )
        self._report(LABEL_STUDIO, "ready", summary)
