"""A session's scene, for its zip."""

import logging
from collections.abc import Iterable, Iterator

from pydantic import TypeAdapter

from deixis.errors import DeixisError, first_line
from deixis.fields import Frozen
from deixis.scene import ObjectState, RoomDescription
from deixis_server.scenes.rooms.gltf_document import GLB_MAGIC
from deixis_server.scenes.targets.spans import TargetReport
from deixis_server.session.model import Session

log = logging.getLogger(__name__)


class TimedArrangement(Frozen):
    time_ns: int
    changes: dict[str, ObjectState]


class RoomRecord(Frozen):
    start_ns: int
    end_ns: int
    source: str
    room: RoomDescription
    aliases: dict[str, tuple[str, ...]]
    arrangements: list[TimedArrangement]


def scene_files(session: Session) -> Iterator[tuple[str, Iterable[bytes]]]:
    history, library = session.scene.history, session.scene.library
    if not (acts := history.acts(0, session.timeline.duration_ns)):
        return
    records = [
        RoomRecord(
            **act._asdict(),
            aliases=library.settings(act.room.name).aliases,
            arrangements=[
                TimedArrangement(time_ns=max(each.since_ns, act.start_ns), changes=each.changes)
                for each in history.during(act)
            ],
        )
        for act in acts
    ]
    yield "scene/rooms.json", [TypeAdapter(list[RoomRecord]).dump_json(records)]
    yield "scene/targets.json", _targets(session)
    for sha256 in sorted({o.geometry for act in acts for o in act.room.objects if o.geometry}):
        if content := library.geometry(sha256):
            yield f"scene/{sha256}.{'glb' if content.startswith(GLB_MAGIC) else 'gltf'}", [content]


def _targets(session: Session) -> Iterator[bytes]:
    try:
        gathering = session.scene.gathering(quality=session.quality)
        # Spaces keep the download alive, because an hour's targets take longer than a client waits.
        yield from (b" " for _ in gathering)
        report = gathering.report()
    except Exception as error:  # The recorded data must still be exported.
        log.error("No targets: %s", error, exc_info=not isinstance(error, DeixisError))
        report = TargetReport(streams=[], notes=(f"Nothing could be cast: {first_line(error)}",))
    yield report.model_dump_json(indent=1).encode()
