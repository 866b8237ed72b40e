"""MM-Conv's tables of a corpus, counted for a release, and their plots."""

import csv
import io
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any, get_args

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from deixis.fields import Role, no_formula
from deixis_server.datasets.releases.contents import ReleaseContents
from deixis_server.datasets.releases.records import Plurality, RefType, ReleaseTable, Split

_ROLES = get_args(Role)
_STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9}
_COLOURS = ("#3b78c2", "#e6ab02", "#1b9e77")
# For each plot, how many columns label a row, and which columns are stacked in its bar.
_PLOTTED = {
    "participants": (1, slice(2, 4)),
    "rooms": (1, slice(3, 6)),
    "categories": (2, slice(2, 5)),
}


def tables(study: ReleaseContents) -> dict[str, ReleaseTable]:
    return {
        "participants": _by_participant(study),
        "rooms": _by_room(study),
        "categories": _by_category(study),
        "splits": _by_split(study),
    }


def _by_participant(study: ReleaseContents) -> ReleaseTable:
    taken = Counter(
        name for one in study.recordings for name in {p.participant for p in one.participants}
    )
    made = Counter((each.participant, each.speaker) for each in study.annotations)
    return ReleaseTable(
        title="References by participant",
        columns=("participant", "recordings", *(f"as {role}" for role in _ROLES)),
        rows=[(name, taken[name], *(made[name, r] for r in _ROLES)) for name in sorted(taken)],
    )


def _by_room(study: ReleaseContents) -> ReleaseTable:
    rows = []
    rooms = {room for one in study.recordings for room in one.rooms}
    for room in sorted(rooms | {each.room for each in study.annotations}):
        own = [each for each in study.annotations if each.room == room]
        there = {one.recording_id for one in study.recordings if room in one.rooms}
        there |= {each.recording_id for each in own}
        meant = {(each.recording_id, one.object_id) for each in own for one in each.referents}
        seen = Counter(each.visibility for each in own)
        shown, unseen = seen["visible"] + seen["partly"], seen["out_of_view"]
        counts = (len(there), len(own), shown, unseen, len(own) - shown - unseen)
        rows.append((room or "none", *counts, round(len(meant) / len(there), 1)))
    columns = ("in view", "out of view", "no object or view", "mean unique objects")
    return ReleaseTable(
        title="References by room",
        columns=("room", "recordings", "references", *columns),
        rows=rows,
    )


def _by_category(study: ReleaseContents) -> ReleaseTable:
    made = Counter((each.speaker, each.plurality, each.ref_type) for each in study.annotations)
    speakers = [*_ROLES, *sorted({speaker for speaker, *_ in made}.difference(_ROLES))]
    rows = [
        (speaker, plurality, *counts, sum(counts))
        for speaker in speakers
        for plurality in get_args(Plurality)
        for counts in [[made[speaker, plurality, kind] for kind in get_args(RefType)]]
    ]
    return ReleaseTable(
        title="References by role, plurality and category",
        columns=("role", "plurality", "full", "partitive", "pronominal", "all"),
        rows=rows,
    )


def _by_split(study: ReleaseContents) -> ReleaseTable:
    rows = []
    for split in get_args(Split):
        own = [each for each in study.recordings if each.split == split]
        people = {each.participant for one in own for each in one.participants}
        said = sum(each.split == split for each in study.utterances)
        made = sum(each.split == split for each in study.annotations)
        minutes = round(sum(each.duration for each in own) / 60, 1)
        rows.append((split, len(own), len(people), minutes, said, made))
    return ReleaseTable(
        title=f"Splits, by {study.request.split_by}",
        columns=("split", "recordings", "participants", "minutes", "utterances", "references"),
        rows=rows,
    )


def files(counted: dict[str, ReleaseTable]) -> Iterator[tuple[str, bytes]]:
    for name, table in counted.items():
        yield f"{name}.csv", _csv(table)
        if name in _PLOTTED:
            yield f"{name}.png", _plot(table, *_PLOTTED[name])


def _csv(table: ReleaseTable) -> bytes:
    def cell(value: object) -> object:
        return no_formula(value) if isinstance(value, str) else value

    csv.writer(text := io.StringIO()).writerows(map(cell, r) for r in (table.columns, *table.rows))
    return text.getvalue().encode("utf-8-sig")


def _plot(table: ReleaseTable, naming: int, stacked: slice) -> bytes:
    names = [", ".join(map(str, row[:naming]))[:40] for row in table.rows]
    counts = np.array([row[stacked] for row in table.rows])
    # The defaults, so that no matplotlibrc changes a release's bytes.
    with matplotlib.rc_context(matplotlib.rcParamsDefault | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((7, min(1.4 + 0.28 * len(names), 100)), layout="constrained")
        axes = figure.subplots()
        parts = zip(
            table.columns[stacked], counts.T, counts.cumsum(axis=1).T, _COLOURS, strict=False
        )
        for label, own, ends, colour in parts:
            axes.barh(range(len(names)), own, left=ends - own, label=label, color=colour)
        axes.set_yticks(range(len(names)), [" ".join(name.split()) for name in names])
        axes.set(xlim=(0, 1.05 * max(1, counts.sum(axis=1).max())), ylim=(len(names) - 0.4, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(table.title, loc="left")
        figure.legend(loc="outside lower center", ncols=3, frameon=False)
        figure.savefig(file := io.BytesIO(), format="png", dpi=130, metadata={"Software": None})
    return file.getvalue()
