"""What a researcher should read before publishing. None of it goes into the release."""

from collections.abc import Iterator, Sequence

from deixis_server.privacy.recalls import NO_AUDIO_NOTE
from deixis_server.releases.choosing import some, title
from deixis_server.releases.questions import KEYS
from deixis_server.releases.snapshots import Snapshot
from deixis_server.releases.study import Study

_MOST_NAMES = 40


def notes(study: Study, snapshots: Sequence[Snapshot]) -> Iterator[str]:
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
    if unseen := sum(each.visibility == "no_view" for each in study.annotations):
        yield f"References with no view, as there was no room or tracked head: {unseen}."
    if any(count for cause, count in study.left_out.items() if "unknown speakers" in cause):
        yield (
            "What unknown speakers said is left out and silenced. Pick its speaker in Label "
            "Studio, or name the speakers when you import the transcript."
        )
    if any(count for cause, count in study.left_out.items() if "nobody" in cause):
        yield (
            "Bodies and microphones of nobody who has consented are left out, also from the "
            "views. If one is a participant's, say who wore it with Correct… on the dashboard."
        )
    pairs = list(zip(study.recordings, snapshots, strict=True))
    unheard = [
        title(snapshot.session)
        for recording, snapshot in pairs
        if request.unverified or recording.audio == "included"
        if not all(segment.corrected for segment, _ in snapshot.said)
    ]
    if unheard:
        yield f"Nobody has corrected, or checked for personal matter, all of {some(unheard)}."
    if silent := [title(snapshot.session) for one, snapshot in pairs if one.audio == "withheld"]:
        yield f"{NO_AUDIO_NOTE} {some(silent)}."
    if unanswered := len(KEYS) - len(request.datasheet):
        yield f"The datasheet lacks {unanswered} of your answers. See --datasheet-template."
