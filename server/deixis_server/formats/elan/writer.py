"""ELAN's EAF, in milliseconds from the session's start, with its sound beside it."""

from datetime import UTC, datetime
from pathlib import Path

from pympi import Eaf

from deixis.clocks import MILLISECOND_NS, SECOND_NS
from deixis_server.formats.session_zip.writer import session_stem
from deixis_server.formats.transcripts.speaker_channels import write_voices
from deixis_server.formats.transcripts.tiers import Tier, Tiers, plain
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session

# ELAN has no point events, and a much shorter interval cannot be clicked.
_MARKER_MS = 100
_ATTRIBUTE = "reference attributes"


def write(session: Session, folder: Path, progress: Progress) -> None:
    recording, stem = session.recording, session_stem(session.recording)
    tiers = Tiers(session, MILLISECOND_NS, _MARKER_MS).gather(progress)
    began = datetime.fromtimestamp(recording.session.start_wall_ns // SECOND_NS, UTC)
    eaf = Eaf(author="Deixis")
    eaf.adocument["DATE"] = began.isoformat()
    eaf.header |= {"MEDIA_FILE": "", "TIME_UNITS": "milliseconds"}
    eaf.remove_tier("default")
    eaf.add_linguistic_type(_ATTRIBUTE, "Symbolic_Association", timealignable=False)
    for tier in tiers:
        _add(eaf, tier)
    _sort_time_slots(eaf)
    eaf.properties = [("lastUsedAnnotationId", eaf.maxaid)]
    eaf.add_property("session", recording.session.id)
    eaf.add_property("time zero", "the session's start")
    for each in recording.session.participants:
        eaf.add_property(f"pseudonym of {each.role}", plain(each.pseudonym))
    if speakers := write_voices(recording, folder / f"{stem}.wav", progress):
        # ELAN requires an absolute URL, and falls back to the relative one if that file is missing.
        eaf.add_linked_file(f"file:///{stem}.wav", f"./{stem}.wav")
        eaf.add_property("channels", ", ".join(speakers))
    eaf.to_file(folder / f"{stem}.eaf")


def _add(eaf: Eaf, tier: Tier) -> None:
    eaf.add_linguistic_type(tier.kind, "Included_In" if tier.parent else None)
    eaf.add_tier(tier.name, tier.kind, tier.parent, part=tier.speaker or None)
    for entry in tier.entries:
        eaf.add_annotation(tier.name, entry.start, entry.end, entry.text)
    for place, name in enumerate(tier.attributes):
        eaf.add_tier(name, _ATTRIBUTE, tier.name, part=tier.speaker)
        # pympi finds a parent by its time, and so takes the wrong one of two that touch.
        for parent_id, entry in zip(eaf.tiers[tier.name][0], tier.entries, strict=True):
            own = parent_id, entry.attributes[place], None, None
            eaf.tiers[name][1][eaf.generate_annotation_id()] = own


def _sort_time_slots(eaf: Eaf) -> None:
    """EAF lists time slots in order of time, but pympi writes them in order of their numbers."""
    ordered = sorted(eaf.timeslots, key=eaf.timeslots.get)
    renamed = {old: f"ts{number}" for number, old in enumerate(ordered, start=1)}
    eaf.timeslots = {new: eaf.timeslots[old] for old, new in renamed.items()}
    for aligned, *_ in eaf.tiers.values():
        for key, (start, end, *rest) in aligned.items():
            aligned[key] = (renamed[start], renamed[end], *rest)
