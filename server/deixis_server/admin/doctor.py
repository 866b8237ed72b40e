"""`deixis doctor`: checks this PC's installation and says what to repair. It changes nothing."""

import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

import deixis
from deixis.clocks import SECOND_NS
from deixis.doctor import (
    CheckResult,
    Results,
    check_hub,
    check_rig_file,
    check_variables,
    run_checks,
)
from deixis.errors import NotFoundError, UnavailableError
from deixis_server.admin.backups import existing_store_url
from deixis_server.annotation import progress
from deixis_server.annotation.label_studio.client import LabelStudio
from deixis_server.annotation.speech.whisper_models import require_speech_extra, whisper_model_path
from deixis_server.jobs.work import SPARE_BYTES
from deixis_server.settings import Settings
from deixis_server.storage import snapshots
from deixis_server.storage.counts import StateCounts
from deixis_server.storage.snapshots import DatabaseSnapshot

_LOW_DISK_BYTES = 20 * 10**9
_BACKUP_DUE_S = 7 * 24 * 3600


def examine(
    settings: Settings, hub: str | None, more: Mapping[str, Callable[[], Results]]
) -> Iterator[CheckResult]:
    """Run all checks. A check that raises an error does not stop the others."""
    doctor = _Doctor(settings, hub or settings.local_url)
    checks = {
        "Settings": lambda: check_variables(Settings.model_fields),
        "Rig file": lambda: check_rig_file(settings.rig),
        "Data folder": doctor.data_folder,
        "Database": doctor.database,
        "Backup": doctor.backup,
        "Hub": doctor.hub,
        "Workers": doctor.workers,
        "Speech": doctor.speech,
        "Label Studio": doctor.label_studio,
        **more,
    }
    return run_checks(checks)


class _Doctor:
    def __init__(self, settings: Settings, hub: str) -> None:
        self._settings = settings
        self._hub = hub
        self._counts: StateCounts | None = None
        self._last_session_wall_ns = 0

    def data_folder(self) -> Results:
        data = self._settings.data.resolve()
        if not data.exists():
            yield "absent", f"There is no {data}. On the hub's PC, give its --data."
            return
        if not (data.is_dir() and os.access(data, os.W_OK | os.X_OK)):
            yield "failed", f"{data} is not a folder that this account may write to."
            return
        free = shutil.disk_usage(data).free
        room = f"{data} has {free / 1e9:.1f} GB free."
        if free < _LOW_DISK_BYTES:
            yield ("failed" if free < SPARE_BYTES else "warning"), f"{room} Free some disk space."
        else:
            yield "ok", room
        for secret in (data / "token", data / "tls/hub.key"):
            if sys.platform != "win32" and secret.exists() and secret.stat().st_mode & 0o077:
                yield "warning", f"Other accounts can read {secret}. Run `chmod 600` on it."

    def database(self) -> Results:
        try:
            with snapshots.reading(existing_store_url(self._settings)) as snapshot:
                yield from self._read(snapshot)
        except NotFoundError as error:
            yield ("warning" if self._settings.database_url else "absent"), str(error)

    def _read(self, snapshot: DatabaseSnapshot) -> Results:
        yield "ok", f"{snapshot.name}. Sessions: {snapshot.count('sessions')}."
        if snapshot.is_postgres:
            for name in ("fsync", "full_page_writes"):
                if snapshot.server_setting(name) != "on":
                    yield "failed", f"With {name} off, a power cut can ruin it. Turn that on."
            if (encoding := snapshot.server_setting("server_encoding")) != "UTF8":
                yield "failed", f"It is in {encoding}. Back it up, and restore into one in UTF8."
        if not snapshot.is_current:
            advice = "The next hub or worker will upgrade it, so run `deixis backup` first."
            yield "warning", f"Its schema, {snapshot.revision}, is outdated. {advice}"
            return
        self._counts = snapshot.state_counts()
        for row in snapshot.rows("sessions", "name", "take", "state", "start_wall_ns"):
            self._last_session_wall_ns = max(self._last_session_wall_ns, row["start_wall_ns"])
            if row["state"] == "draining":
                advice = "Start that agent, or close the session on the dashboard."
                yield "warning", f"{row['name']}, take {row['take']}, waits for an agent. {advice}"

    def backup(self) -> Results:
        if not (self._counts and self._last_session_wall_ns):
            return
        if (made_ns := self._counts.backup_wall_ns) is None:
            yield "warning", "No backup has been made. Run `deixis backup FOLDER`."
            return
        age_s = (time.time_ns() - made_ns) / SECOND_NS
        last = f"The last backup was made {age_s / 3600:.0f} hours ago"
        if made_ns < self._last_session_wall_ns:
            yield "warning", f"{last}, before the latest session. Run `deixis backup FOLDER`."
        elif age_s > _BACKUP_DUE_S:
            yield "warning", f"{last}. Run `deixis backup FOLDER`."
        else:
            yield "ok", f"{last}."

    def hub(self) -> Results:
        kept = self._settings.data / "token"
        if self._settings.token:
            token = self._settings.token.get_secret_value()
        else:
            token = kept.read_text(errors="replace") if kept.is_file() else ""
        return check_hub(self._hub, token)

    def workers(self) -> Results:
        if not (counted := self._counts):
            return
        if not counted.workers:
            advice = "Start `deixis worker` with the hub's --data and --database-url."
            yield "warning", f"No worker is running, so nothing is transcribed. {advice}"
        for name, version in sorted(counted.workers.items()):
            if version == deixis.__version__:
                yield "ok", f"{name} is running."
            else:
                yield "warning", f"{name} runs Deixis {version}. Give all PCs one version."
        for name, service in counted.services.items():
            if service.state == "failed":
                yield "failed", f"{progress.TITLES[name]}: {service.message}"
        for kind in ("speech", "references"):
            if failed := counted.jobs[kind]["failed"]:
                advice = "The dashboard shows why, and can try again."
                yield "warning", f"Failed {kind} jobs: {failed}. {advice}"

    def speech(self) -> Results:
        try:
            require_speech_extra()
        except UnavailableError as error:
            yield "absent", str(error)
            return
        from huggingface_hub import constants, try_to_load_from_cache

        whisper, aligner = self._settings.whisper_model, self._settings.aligner_model
        cache = self._settings.models
        present = {
            whisper: Path(whisper).is_dir() or whisper_model_path(whisper, cache).is_dir(),
            aligner: Path(aligner).is_dir(),
        }
        with suppress(ValueError):  # The name is not a valid model id.
            present[aligner] |= isinstance(
                try_to_load_from_cache(aligner, "config.json", cache), str
            )
        for model, is_here in present.items():
            if is_here:
                yield "ok", f"{model} is on this PC."
            elif Path(model).is_absolute():
                yield "failed", f"There is no folder {model}. Name a model's folder, or its id."
            elif constants.HF_HUB_OFFLINE:
                yield (
                    "failed",
                    f"{model} is not on this PC, which is offline. Add it to the offline pack.",
                )
            else:
                advice = "A worker fetches it once; without internet, see docs/offline.md."
                yield "warning", f"{model} is not on this PC. {advice}"

    def label_studio(self) -> Results:
        url, token = self._settings.label_studio_url, self._settings.label_studio_token
        if url and token:
            with closing(LabelStudio(url, token.get_secret_value())) as remote:
                remote.invitation()
            yield "ok", f"{url} accepts the token."
        elif url or token:
            yield "failed", "Set both DEIXIS_LABEL_STUDIO_URL and DEIXIS_LABEL_STUDIO_TOKEN."
        elif self._counts and self._counts.services["label_studio"].state == "ready":
            yield "ok", "A worker is connected to it."
        else:
            yield "absent", "DEIXIS_LABEL_STUDIO_URL is not set here."
