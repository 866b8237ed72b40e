"""Praat's TextGrid, in seconds from the session's start, with its sound beside it."""

from pathlib import Path

from praatio.textgrid import IntervalTier, PointTier, Textgrid

from deixis.clocks import SECOND_NS
from deixis_server.formats.session_zip.writer import session_stem
from deixis_server.formats.transcripts.speaker_channels import write_voices
from deixis_server.formats.transcripts.tiers import Tiers
from deixis_server.jobs.work import Progress
from deixis_server.session.model import Session

_TICK_NS = 1000
_TICKS_PER_S = SECOND_NS // _TICK_NS


def write(session: Session, folder: Path, progress: Progress) -> None:
    stem, tiers = session_stem(session.recording), Tiers(session, _TICK_NS, marker_ticks=1)
    end_s = tiers.end / _TICKS_PER_S
    grid = Textgrid(0, end_s)
    for tier in tiers.gather(progress):
        if tier.kind == "markers":
            points = [(each.start / _TICKS_PER_S, each.text) for each in tier.entries]
            grid.addTier(PointTier(tier.name, points, 0, end_s))
            continue
        for place, name in enumerate((tier.name, *tier.attributes)):
            intervals = [
                (e.start / _TICKS_PER_S, e.end / _TICKS_PER_S, (e.text, *e.attributes)[place])
                for e in tier.entries
            ]
            grid.addTier(IntervalTier(name, intervals, 0, end_s))
    write_voices(session.recording, folder / f"{stem}.wav", progress)
    grid.save(str(folder / f"{stem}.TextGrid"), "long_textgrid", includeBlankSpaces=True)
