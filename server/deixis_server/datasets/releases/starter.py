"""The starter pack: a small release of its own, with a few references of every kind."""

import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, zip_longest
from pathlib import Path

from deixis.errors import ConflictError
from deixis_server.datasets.releases import records, writer
from deixis_server.datasets.releases.contents import ReleaseContents

NAME = "starter-pack.zip"
LIMIT_BYTES = 20_000_000

_MOST = 200


def add(study: ReleaseContents, folder: Path) -> None:
    part, mixed = folder.with_name("starter"), _mixed(study)[:_MOST]
    # Each picture is there twice: as a file, and in Parquet.
    sizes = (2 * sum((folder / path).stat().st_size for path in _pictures(each)) for each in mixed)
    count = max(1, sum(total < LIMIT_BYTES for total in accumulate(sizes)))
    while True:
        for path in (path for each in mixed[:count] for path in _pictures(each)):
            (part / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / path, part / path)
        writer.write(_sample(study, {each.id for each in mixed[:count]}), part)
        writer.seal(part, folder / NAME)
        shutil.rmtree(part)
        if (folder / NAME).stat().st_size < LIMIT_BYTES:
            return
        if not (count := count * 3 // 4):
            raise ConflictError("One reference fills a starter pack. Choose a smaller --size.")


def _mixed(study: ReleaseContents) -> list[records.Annotation]:
    """The references in rounds: one of each kind, then a second of each, and so on."""
    sorts: dict[tuple[bool, bool, str, str], list[records.Annotation]] = defaultdict(list)
    for each in study.annotations:
        sorts[
            each.visibility != "visible", each.plurality != "single", each.ref_type, each.split
        ].append(each)
    rounds = zip_longest(*(sorts[sort] for sort in sorted(sorts)))
    return [each for one in rounds for each in one if each]


def _pictures(annotation: records.Annotation) -> Iterator[str]:
    paths = annotation.image_paths.model_dump().values() if annotation.image_paths else ()
    yield from {*paths, *(each.mask for each in annotation.referents if each.mask)}


def _sample(study: ReleaseContents, ids: set[str]) -> ReleaseContents:
    annotations = [each for each in study.annotations if each.id in ids]
    turns = {(a.recording_id, a.segment_id) for a in annotations}
    turns |= {(a.recording_id, t.segment_id) for a in annotations for t in a.context.previous}
    utterances = [
        each for each in study.utterances if (each.recording_id, each.segment_id) in turns
    ]
    utterances = utterances or study.utterances[:_MOST]
    used = {each.recording_id for each in utterances or study.recordings[:1]}
    return replace(
        study,
        recordings=[
            each.model_copy(update={"audio": "not included"} if each.audio == "included" else {})
            for each in study.recordings
            if each.recording_id in used
        ],
        settings={
            name: each.model_copy(update={"streams": ()})
            for name, each in study.settings.items()
            if name in used
        },
        utterances=utterances,
        annotations=annotations,
        is_sample=True,
    )
