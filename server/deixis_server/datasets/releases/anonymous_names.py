"""Anonymous names for a release. A name that somebody typed is replaced, unless it is a preset."""

import re
from collections import defaultdict
from typing import get_args

from deixis.fields import Role
from deixis.models import IMPORTED, AuthorKind
from deixis_server.datasets.releases.records import Author
from deixis_server.scenes.rooms.library import PRESET_SCENARIOS

_THOR_ROOM = re.compile(r"floorplan(\d{1,3})(_physics)?", re.IGNORECASE)
_SCENARIOS = {each.name.casefold(): each.name for each in PRESET_SCENARIOS}
# A model is given by its id, or by a folder whose path may hold a user's name.
_FOLDER = re.compile(r"^[/.~].*/|^.*/.*/|^.*\\")

_ANATOMY = """
    ab abdomen ankle arm back ball base big calf carpal chest clav clavicle distal elbow end
    finger foot fore front hand head heel high hip hips in index intermediate knee left leg little
    low lower marker meta mid middle neck out palm pelvis phalanx pinky proximal right ring root
    shin shoulder side skeleton spine thigh thumb tip toe toes top twist up upper waist wrist
    ank asi bak bhd elb fhd fin frm hee kne psi sho strn thi tib upa wra wrb
"""
_WORDS = rf"(?:{'|'.join(_ANATOMY.split())}|(?<!\d)\d\d?(?!\d)|[_ ])*"
# Anatomical words only, because more letters could spell a name, and more numbers a date.
_BODY_PART = re.compile(
    rf"(?!.*\d\D+\d)(?=.*[a-z]){_WORDS}(?:[cflrtu]{_WORDS}){{0,2}}", re.IGNORECASE
)
_LONGEST_PART = 40


def room_key(typed: str) -> str:
    """A name that is the same for all spellings of one of AI2-THOR's rooms."""
    found = _THOR_ROOM.fullmatch("".join(typed.split()))
    return f"FloorPlan{found[1]}" if found else typed


class AnonymousNames:
    """Numbers are given in order of first appearance, so they reveal nothing of the real names."""

    def __init__(self, keep_room_names: bool = False) -> None:
        self._keep_room_names = keep_room_names
        self._given: dict[str, dict[str, str]] = defaultdict(dict)

    def numbered(self, kind: str, typed: str) -> str:
        given = self._given[kind]
        return given.setdefault(typed, f"{kind}{len(given) + 1:03d}")

    def key(self) -> dict[str, str]:
        """Maps each name in the release to the name in the hub."""
        return {new: old for given in self._given.values() for old, new in given.items()}

    def room(self, typed: str) -> str:
        name = room_key(typed)
        is_known = not name or self._keep_room_names or _THOR_ROOM.fullmatch(name)
        return name if is_known else self.numbered("room", name)

    def scenario(self, typed: str) -> str:
        if not typed or self._keep_room_names:
            return typed
        return _SCENARIOS.get(typed.casefold()) or self.numbered("scenario", typed)

    def who(self, typed: str) -> str:
        """The anonymous name of a speaker, or of a skeleton's person."""
        return typed if typed in get_args(Role) else self.numbered("other", typed)

    def body_part(self, name: str) -> str:
        """The anonymous name of a target such as `main:left_hand`."""
        who, _, part = name.rpartition(":")
        return f"{self.who(who)}:{part}"

    def author(self, kind: AuthorKind, typed: str) -> Author:
        if typed.startswith(IMPORTED):
            # This author names only a file format. Who corrected the file is not known.
            return Author(kind="annotator" if kind == "annotator" else "import", names=[typed])
        if kind == "annotator":
            # Annotators who gave the same answer are credited together.
            people = re.split(r", (?=Label Studio user)", typed)
            return Author(kind=kind, names=[self.numbered("annotator", each) for each in people])
        return Author(kind=kind, names=[_FOLDER.sub("", typed)])


def body_parts(typed: tuple[str, ...], owner: str, noun: str) -> tuple[str, ...]:
    """Bones' or markers' names without prefixes. A name that is not anatomical becomes a number."""
    kept = [_body_part(each, owner) for each in typed]
    return tuple(
        name if name and kept.count(name) == 1 else f"{noun}#{number}"
        for number, name in enumerate(kept, start=1)
    )


def _body_part(typed: str, owner: str) -> str:
    parts = typed.rpartition(":")[2].removeprefix(f"{owner}_").split("_")
    endings = ("_".join(parts[first:]) for first in range(len(parts)))
    short = (each for each in endings if len(each) <= _LONGEST_PART)
    return next((each for each in short if _BODY_PART.fullmatch(each)), "")
