"""Writes a release's tables and documents beside its pictures, and zips the folder."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import StringConstraints, TypeAdapter

import deixis
from deixis_server.datasets.releases import (
    dataset_card,
    hugging_face,
    licences,
    records,
    statistics,
)
from deixis_server.datasets.releases.contents import ReleaseContents
from deixis_server.formats.zip_stream import drain, stream_zip
from deixis_server.storage import sha256sums

_Number = Annotated[str, StringConstraints(pattern=r"^\d+$")]
_SCHEMAS: dict[str, Any] = {
    "annotations": dict[_Number, records.Annotation],
    "utterances": list[records.ReleaseUtterance],
    "recording": records.ReleaseSetting,
    "statistics": dict[str, records.ReleaseTable],
    "release": records.ReleaseManifest,
}
_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def write(study: ReleaseContents, folder: Path) -> None:
    """Writes everything except the checksums."""
    request, tables = study.request, statistics.tables(study)
    terms = licences.terms(request.licence, request.licence_text)

    def save(path: str, content: str | bytes) -> None:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content.encode() if isinstance(content, str) else content)

    # References with no view get their own file, because MM-Conv's evaluator opens every entry's
    # pictures.
    for name, has_view in (("annotations", True), ("annotations-without-views", False)):
        own = (each for each in study.annotations if bool(each.image_paths) == has_view)
        lines = (f'"{number}": {_json(each)}' for number, each in enumerate(own))
        save(f"{name}.json", _listed("{}", lines))
    save("utterances.json", _listed("[]", map(_json, study.utterances)))
    for name, setting in study.settings.items():
        save(f"recordings/{name}/recording.json", _json(setting))
    manifest = records.ReleaseManifest(
        **request.model_dump(include={"unverified", "unfit", "renderer", "split_by", "seed"}),
        deixis_version=deixis.__version__,
        licence=terms.name,
        starter_pack=study.is_sample,
        split_note=study.split_note,
        counts=study.counts(),
        left_out=study.omissions(),
        recordings=study.recordings,
    )
    save("release.json", _json(manifest, indent=1))
    save(
        "statistics/statistics.json",
        _listed("{}", (f'"{name}": {_json(table)}' for name, table in tables.items())),
    )
    for name, content in statistics.files(tables):
        save(f"statistics/{name}", content)
    for name, kind in _SCHEMAS.items():
        schema = {"$schema": _DRAFT} | TypeAdapter(kind).json_schema()
        save(f"schemas/{name}.schema.json", json.dumps(schema, indent=1))
    save("LICENSE", terms.text)
    save("DATASHEET.md", dataset_card.datasheet(study, terms, tables))
    save("README.md", dataset_card.readme(study, terms, tables, hugging_face.write(study, folder)))


def _json(record: records.ReleaseRecord, indent: int | None = None) -> str:
    """JSON in ASCII, because readers open files in their system's default encoding."""
    return json.dumps(record.model_dump(mode="json"), indent=indent, allow_nan=False)


def _listed(brackets: str, entries: Iterable[str]) -> str:
    """One entry on each line, for grep and diff."""
    return "\n".join([brackets[0], ",\n".join(entries), brackets[1], ""])


def seal(folder: Path, archive: Path, progress: Callable[[float], None] = lambda _: None) -> None:
    sha256sums.write(folder)
    names = sha256sums.files(folder)

    def members() -> Iterator[tuple[str, Iterator[bytes]]]:
        for done, name in enumerate(names):
            progress(done / len(names))
            yield name, drain((folder / name).open("rb"))

    with archive.open("wb") as file:
        file.writelines(stream_zip(members()))
