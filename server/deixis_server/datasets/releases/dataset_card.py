"""A release's README, which is also its Hugging Face dataset card, and its datasheet."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from string import Template
from typing import Any

import deixis
from deixis_server.datasets.releases.causes import CAUSES
from deixis_server.datasets.releases.contents import ReleaseContents
from deixis_server.datasets.releases.datasheet import SECTIONS
from deixis_server.datasets.releases.licences import Terms
from deixis_server.datasets.releases.records import Author, ReleaseTable

UNANSWERED = "*Not answered by the authors.*"

_SAMPLE = "This is the starter pack: a sample of the release, with no streams. Figures are its own."


def readme(
    study: ReleaseContents,
    terms: Terms,
    tables: Mapping[str, ReleaseTable],
    configs: list[dict[str, Any]],
) -> str:
    card = {"pretty_name": _title(study), "license": terms.tag, "configs": configs}
    counted = [
        f"### {table.title}\n\n{_table(table.columns, table.rows)}"
        + f"\n\n![](statistics/{name}.png)" * (name != "splits")
        for name, table in tables.items()
    ]
    return Template(files(__package__).joinpath("card.md").read_text("utf-8")).substitute(
        # JSON is valid YAML.
        card="\n".join(f"{key}: {json.dumps(v, ensure_ascii=False)}" for key, v in card.items()),
        title=_plain(_title(study)),
        summary=_paragraphs(
            _SAMPLE * study.is_sample, _size(study), _checked(study), _unfit(study)
        ),
        licence=_plain(terms.name),
        statistics=_paragraphs(*counted, study.split_note),
    )


def datasheet(study: ReleaseContents, terms: Terms, tables: Mapping[str, ReleaseTable]) -> str:
    answers = study.request.datasheet
    facts = {
        "Composition": _composition(study, tables["splits"]),
        "Collection": _collection(study),
        "Labelling": _labelling(study),
        "Distribution and maintenance": {
            "Under what terms?": f"{_plain(terms.name)}. See [LICENSE](LICENSE)."
        },
    }
    parts = [
        f"# Datasheet: {_plain(_title(study))}",
        _SAMPLE * study.is_sample,
        f"Answers marked *computed* are by Deixis {deixis.__version__}, from the data. The others "
        "are the authors' own.",
    ]
    for section, questions in SECTIONS.items():
        parts.append(f"## {section}")
        for question, answer in facts.get(section, {}).items():
            parts += [f"**{question}** *(computed)*", answer]
        for key, question in questions.items():
            parts += [f"**{question}**", answers.get(key, UNANSWERED)]
    return _paragraphs(*parts) + "\n"


def _composition(study: ReleaseContents, splits: ReleaseTable) -> dict[str, str]:
    seen = Counter(each.visibility for each in study.annotations)
    several = sum(each.plurality == "multiple" for each in study.annotations)
    flags = [*sorted(seen.items()), ("of all these, with plurality multiple", several)]
    whole = " These counts are of the whole release." * study.is_sample
    audio = Counter(each.audio for each in study.recordings)
    return {
        "What does it hold?": _paragraphs(
            _size(study), _table(("visibility", "references"), flags)
        ),
        "How is it split?": _paragraphs(
            f"By {study.request.split_by}, with seed {study.request.seed}: no "
            f"{study.request.split_by} is in two splits. {study.split_note}".strip(),
            _table(splits.columns, splits.rows),
        ),
        "What was left out?": _paragraphs(
            _table(("what", "count"), study.omissions().items()) or "Nothing.", whole.strip()
        ),
        "What is unknown, or not fit?": _quality(study),
        "Can people be identified?": _paragraphs(
            "Participants, annotators and recordings are numbered. No date, time of day, timecode, "
            "note or device's name is included. What was tagged as personal, its repeats, and "
            "words that rules took for names are masked in text and silenced in audio. Rules can "
            "miss a name, and voices and movements can identify a person.",
            _table(("audio", "recordings"), sorted(audio.items())),
        ),
    }


def _quality(study: ReleaseContents) -> str:
    lengths_s: dict[tuple[str, str, str, str], list[float]] = defaultdict(list)
    for each in (segment for one in study.recordings for segment in one.quality):
        samples = "included" if each.included else "none" if each.kind == "missing" else "cut out"
        lengths_s[each.kind, each.cause, each.detail, samples].append(each.end - each.start)
    stretches = [(*key, len(own), round(sum(own), 1)) for key, own in sorted(lengths_s.items())]
    views = [(cause, CAUSES[cause], count) for cause, count in study.without_views().items()]
    return _paragraphs(
        _unfit(study),
        "`quality` in `release.json` lists the stretches in which a stream is missing, frozen, "
        "uncalibrated or loosely timed. Seconds are summed over all streams.",
        _table(("kind", "cause", "meaning", "samples", "stretches", "seconds"), stretches)
        or "There is none.",
        _table(("no_view_cause", "meaning", "references"), views),
    )


def _unfit(study: ReleaseContents) -> str:
    return (
        "**Data that is not fit was let in:** frozen, uncalibrated or loosely timed samples, and "
        f"views of boxes. It may affect {sum(each.unfit for each in study.annotations)} of the "
        "references. See `unfit` and `quality`."
    ) * study.request.unfit


def _collection(study: ReleaseContents) -> dict[str, str]:
    rooms = sorted({room for each in study.recordings for room in each.rooms if room})
    scenarios = sorted({each.scenario for each in study.recordings if each.scenario})
    cameras = [each.camera for each in study.annotations if each.camera]
    views = Counter((f"{c.width}x{c.height}", round(c.fov_deg), c.placed_by) for c in cameras)
    streams = [stream for each in study.settings.values() for stream in each.streams]
    rows = []
    for kind in sorted({each.description.kind for each in streams}):
        own = [each for each in streams if each.description.kind == kind]
        rates = sorted({each.description.nominal_rate_hz or 0 for each in own} - {0})
        errors = [each.error_ms for each in own if each.error_ms is not None]
        missing = round(sum(gap.end - gap.start for each in own for gap in each.gaps), 1)
        bound = str(max(errors)) if len(errors) == len(own) else "unknown"
        if bound != "unknown" and not all(each.latency_known for each in own):
            bound = f"{bound}, plus the device's delay"
        rows.append(
            (kind, len(own), ", ".join(f"{r:g}" for r in rates) or "uneven", bound, missing)
        )
    return {
        "Where, and doing what?": _plain(
            f"Rooms: {', '.join(rooms) or 'none'}. Scenarios: {', '.join(scenarios) or 'none'}."
        ),
        "How were the pictures made?": _paragraphs(
            f"They are not photographs. The {study.request.renderer} renderer drew each from the "
            "recorded scene, from the speaker's eyes at the phrase's midpoint.",
            _table(
                ("size", "vertical degrees", "placed by", "views"),
                [(*view, count) for view, count in sorted(views.items())],
            ),
        ),
        "Which streams are included?": _table(
            ("kind", "streams", "Hz", "bound on times, ms", "missing, s"), rows
        )
        or "None.",
        "Did the participants consent?": "The lab recorded the consent of everybody who is in it. "
        "The words, voice and body of anybody else are left out. A recording has no audio if "
        "anybody in it withheld theirs.",
    }


def _labelling(study: ReleaseContents) -> dict[str, str]:
    credited: dict[str, list[Author | None]] = {
        "text": [each.text_by for each in study.utterances],
        "word times": [each.words_by for each in study.utterances],
        "topic": [each.topic_by for each in study.utterances],
        "reference": [each.labelled_by for each in study.annotations],
    }
    rows = [
        (what, *who, count)
        for what, authors in credited.items()
        for who, count in sorted(
            Counter((each.kind, ", ".join(each.names)) for each in authors if each).items()
        )
    ]
    words = [word for each in study.utterances for word in each.words]
    return {
        "Who made the labels?": _paragraphs(
            _checked(study),
            _table(("label", "by", "name", "count"), rows),
            "In Deixis, annotators start from proposals by rules or models, which may sway them. "
            f"Of {len(words)} words, {sum(each.estimated for each in words)} could not be heard "
            "and have estimated times.",
        )
    }


def _title(study: ReleaseContents) -> str:
    typed = " ".join(study.request.datasheet.get("title", "Referring expressions in 3D").split())
    return "".join(filter(str.isprintable, typed))


def _size(study: ReleaseContents) -> str:
    minutes = sum(each.duration for each in study.recordings) / 60
    counts = ", ".join(
        f"{count} {what[: -1 if count == 1 else None]}" for what, count in study.counts().items()
    )
    return f"Spoken dialogue in 3D rooms, {minutes:.1f} minutes: {counts}."


def _checked(study: ReleaseContents) -> str:
    labels = sum(each.state != "verified" for each in study.annotations)
    texts = sum(each.text_by.kind != "annotator" for each in study.utterances)
    if not (labels or texts):
        return "Annotators have confirmed every utterance's text and every reference."
    return (
        f"**Not all is verified:** no annotator has confirmed {labels} of the references and the "
        f"text of {texts} of the utterances. See `state` and `text_by`."
    )


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _plain(text: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&]|\b_|_\b", r"\\\g<0>", " ".join(str(text).split()))


def _table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, or an empty text if there are no rows."""
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in (columns, *rows)]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]) if lines[1:] else ""
