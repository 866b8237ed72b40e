"""The hub's register of releases: queues a new one, and reports the state of each."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from pydantic import Field

from deixis.errors import ConflictError, NotFoundError
from deixis.fields import Frozen, new_id
from deixis_server.datasets.releases import recalls, selection
from deixis_server.datasets.releases.recalls import Recall
from deixis_server.datasets.releases.request import ReleaseRequest
from deixis_server.scenes.rendering.camera_options import size_px
from deixis_server.session.model import Sessions
from deixis_server.settings import Settings
from deixis_server.storage import builds, releases
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Transaction
from deixis_server.storage.releases import Release

# An erasure takes this lock too, so that no release chooses sessions that are being erased.
CHOOSING = threading.Lock()

# These are not stored with the job. They may name people who are not in the release, whose
# withdrawal would then miss the name.
_FILTERS = ("sessions", "without", "rooms", "scenarios", "participants")

BuildOf = Callable[[str], Build]


class ReleaseOrder(Frozen):
    """All inputs of the release's job, so that no later session or setting changes the release."""

    request: ReleaseRequest
    session_ids: list[str]
    marked: int
    size_px: tuple[int, int]
    fov_deg: float | None


class ReleaseReport(Frozen):
    counts: dict[str, int] = Field(default={})
    left_out: dict[str, int] = Field(default={})
    notes: list[str] = Field(default=[], description="To be read before publishing")
    key: dict[str, str] = Field(
        default={}, description="What each name in the release stands for. Do not publish it"
    )
    audio_session_ids: list[str] = Field(default=[], description="Those whose audio it holds")


class ReleaseStatus(ReleaseReport):
    name: str
    id: str = Field(description="Of its build")
    state: Literal["queued", "running", "done", "failed", "erased"]
    progress: float = 0
    detail: str = ""
    size: int | None = None
    sha256: str | None = None
    session_ids: list[str]
    participants: list[str]
    recall: str = Field(default="", description="Why its copies must be recalled, if they must")
    recalled: bool = Field(default=False, description="No copy of it is left")


class ReleaseList(Frozen):
    total: int
    releases: list[ReleaseStatus]


def begin(sessions: Sessions, settings: Settings, request: ReleaseRequest) -> Build:
    """Queues the release's job. A failed release's name can be used again."""
    database, size = sessions.database, size_px(request.size or settings.view_size)
    with CHOOSING:
        with database.read() as tx:
            before = _free_name(tx, request.name)
        chosen, marked = selection.choose(sessions.newest_first(), request)
        with database.read() as tx:
            selection.refuse_unready(tx, chosen)
        ids = [each.id for each in chosen]
        order = ReleaseOrder(
            request=request.model_copy(update=dict.fromkeys(_FILTERS, ())),
            session_ids=ids,
            marked=marked,
            size_px=size,
            fov_deg=request.fov_deg or settings.view_fov_deg,
        )
        build = Build(new_id(), "release", order.model_dump(mode="json"), ids, time.time_ns())
        with database.write() as tx:
            if before:
                releases.remove(tx, before.build_id)
            releases.add(tx, Release(request.name, build.id, ids, selection.pseudonyms(chosen), {}))
            builds.add(tx, build)
    return build


def _free_name(tx: Transaction, name: str) -> Release | None:
    """Refuses a name that is in use. Returns the failed release that has the name, if any."""
    # Names that differ only in case would be one folder on Windows and macOS.
    known = {each.casefold(): release for each, release in releases.by_name(tx).items()}
    before = known.get(name.casefold())
    if before and _status(partial(builds.get, tx), before).state != "failed":
        fetch = f", or get it with `deixis release {before.name} --fetch`"
        raise ConflictError(
            f"There is a release {before.name!r} already, and a name is used once. "
            f"Choose another{'' if before.erased else fetch}."
        )
    return before


def listed(sessions: Sessions, build_of: BuildOf, limit: int, offset: int) -> ReleaseList:
    with sessions.database.read() as tx:
        known = list(releases.by_name(tx).values())
    due = recalls.listed(sessions, page := known[offset : offset + limit])
    return ReleaseList(total=len(known), releases=[_status(build_of, each, due) for each in page])


def find(sessions: Sessions, build_of: BuildOf, name: str) -> ReleaseStatus:
    with sessions.database.read() as tx:
        release = releases.named(tx, name)
    return _status(build_of, release, recalls.listed(sessions, [release]))


def _status(build_of: BuildOf, release: Release, due: Sequence[Recall] = ()) -> ReleaseStatus:
    recall = next((each.message for each in due if each.release == release.name), "")
    stored = release._asdict() | {"id": release.build_id, "recall": recall}
    if release.erased:
        detail = "It was erased when a participant withdrew or refused, or a take was deleted."
        return ReleaseStatus(**stored, state="erased", detail=detail)
    try:
        build = build_of(release.build_id)
    except NotFoundError:
        return ReleaseStatus(
            **stored, state="failed", detail="Its job never finished. Make the release again."
        )
    return ReleaseStatus(**vars(build) | release.content | stored)
