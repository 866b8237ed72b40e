"""What a researcher should read before publishing. None of it goes into the release."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from deixis.clocks import SECOND_NS
from deixis.quality import BadSegment
from deixis_server.datasets.releases.causes import CAUSES
from deixis_server.datasets.releases.contents import ReleaseContents
from deixis_server.datasets.releases.datasheet import KEYS
from deixis_server.datasets.releases.fitness import Fitness
from deixis_server.datasets.releases.recalls import NO_AUDIO_NOTE
from deixis_server.datasets.releases.selection import some, title
from deixis_server.datasets.releases.snapshots import LabelSnapshot
from deixis_server.session.ranges import merged
from deixis_server.storage.sessions import StoredSession

_MOST_NAMES = 40
_REFIT = "Press Refit in the session's details, and make another release."
_CURES = {
    "boxes": "Record with the room's meshes, or give --unfit to release pictures of boxes.",
    "no_room": "Choose one with Correct… on the dashboard.",
    "no_calibration": _REFIT,
    "calibration_off": _REFIT,
}


def on_quality(session: StoredSession, fitness: Fitness) -> Iterator[str]:
    """Warnings about one session's quality, with real names that the release does not hold."""
    if absent := [each.stream for each in fitness.quality if not each.stream_id]:
        yield f"Required, but not recorded in {title(session)}: {some(absent)}."
    if damaged := sorted({each.stream for each in fitness.quality if each.cause == "damaged"}):
        yield f"Damaged samples are gaps in {title(session)}: {some(damaged)}. See `deixis verify`."
    by_kind: dict[str, list[BadSegment]] = defaultdict(list)
    for each in fitness.unfit:
        by_kind[each.kind.replace("_", " ")].append(each)
    for kind, own in by_kind.items():
        done = "Released, although" if fitness.keeps_unfit else "Left out as"
        streams = sorted({each.stream for each in own})
        total_ns = sum(end - start for start, end in merged((s.start_ns, s.end_ns) for s in own))
        longest = max(own, key=lambda each: each.end_ns - each.start_ns)
        yield (
            f"{done} {kind}: {total_ns / SECOND_NS:.1f} s of {some(streams)} in {title(session)}. "
            f"{longest.detail} {_CURES.get(longest.cause, '')}"
        ).strip()


def notes(
    study: ReleaseContents, snapshots: Sequence[LabelSnapshot], of_quality: Sequence[str]
) -> Iterator[str]:
    request = study.request
    likely = (each for one in snapshots for each in one.masking.proposals if not each.is_cleared)
    if masked := sorted({each.word.key: repr(each.word.written) for each in likely}.values()):
        yield (
            f"Likely names that nobody tagged are masked: {some(masked, _MOST_NAMES)}. If one is "
            "not personal, give it to `deixis names --keep` and make another release."
        )
    if study.split_note:
        other = "room" if request.split_by == "participant" else "participant"
        yield study.split_note + f" Try --split-by {other}." * (len(study.recordings) > 2)
    if not study.annotations:
        step = "" if request.unverified else " Verify them in Label Studio, or give --unverified."
        yield f"It has no references.{step}"
    yield from of_quality
    for cause, count in study.without_views().items():
        yield f"References with no view: {count}. {CAUSES[cause]} {_CURES.get(cause, '')}".strip()
    if unfit := sum(each.unfit for each in study.annotations):
        yield f"References whose view or rays may not be fit, marked `unfit`: {unfit}."
    elif not request.unfit and any(" stretches of streams" in each for each in study.omissions()):
        yield "To release unfit data anyway, marked as unfit, give --unfit."
    if any(count for cause, count in study.left_out.items() if "unknown speakers" in cause):
        yield (
            "What unknown speakers said is left out and silenced. Pick its speaker in Label "
            "Studio, or name the speakers when you import the transcript."
        )
    if any(count for cause, count in study.left_out.items() if "nobody" in cause):
        yield (
            "Bodies and microphones whose wearer is unknown or has not consented are left out, "
            "also from the views. If a participant wore one, set its wearer with Correct… on the "
            "dashboard."
        )
    pairs = list(zip(study.recordings, snapshots, strict=True))
    unheard = [
        title(snapshot.session.details)
        for recording, snapshot in pairs
        if request.unverified or recording.audio == "included"
        if not all(segment.corrected for segment, _ in snapshot.said)
    ]
    if unheard:
        yield (
            f"Not every utterance of {some(unheard)} has been corrected and checked for "
            "personal information."
        )
    if silent := [title(s.session.details) for one, s in pairs if one.audio == "withheld"]:
        yield f"{NO_AUDIO_NOTE} {some(silent)}."
    if unanswered := len(KEYS) - len(request.datasheet):
        yield f"The datasheet lacks {unanswered} of your answers. See --datasheet-template."
