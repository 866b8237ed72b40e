"""Who wore each stream's device, after every correction."""

from typing import NamedTuple, get_args

from deixis.fields import Role
from deixis.rig import Rig
from deixis_server.session.samples.recording import Recording
from deixis_server.session.sync.models import StreamTimeline


class Wearer(NamedTuple):
    """`stream` is the name for exports: `skeleton/main` is renamed if somebody else wore it."""

    role: Role | None
    pseudonym: str | None
    stream: str


def model_of(name: str, kind: str) -> str:
    """What Motive calls a stream's skeleton or body, which may itself hold a slash."""
    return name.partition(f"{kind}/")[2] or name


def _owner(stream: StreamTimeline) -> tuple[str, str]:
    return stream.agent, model_of(stream.description.name, stream.description.kind)


def wearers(recording: Recording) -> dict[str, Wearer]:
    """By the stream's id. A skeleton's markers have the skeleton's wearer."""
    timeline, rig = recording.timeline, Rig.model_validate(recording.session.rig)
    calibrated = {each.head: each.wearer for each in timeline.calibrations}
    pseudonyms: dict[str | None, str] = {
        p.role: p.pseudonym for p in recording.session.participants
    }
    roles = {*get_args(Role), *pseudonyms}
    stated = {
        each.id: rig.wearer(each.description) or calibrated.get(each.description.name)
        for each in timeline.streams
    }
    bodies = {
        _owner(each): stated[each.id]
        for each in timeline.streams
        if each.description.kind == "skeleton"
    }
    found = {}
    for each in timeline.streams:
        body = bodies.get(_owner(each))
        role = stated[each.id] or body
        parts = each.description.name.split("/")
        name = "/".join(role if role and p.lower() in roles - {role} else p for p in parts)
        found[each.id] = Wearer(role, pseudonyms.get(role), name)
    return found
