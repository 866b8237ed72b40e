"""A release as the Parquet files that `datasets.load_dataset` reads, with the pictures in them."""

import json
from collections.abc import Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from deixis_server.datasets.releases import records
from deixis_server.datasets.releases.contents import ReleaseContents

_Row = records.Annotation | records.ReleaseUtterance | records.ReleaseRecording

_PICTURES = {"image": "color", "depth": "depth", "mask": "mask", "instances": "instances"}
_PICTURE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_PLAIN = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# The row group size that Hugging Face's viewer needs for files with pictures.
_GROUP_ROWS = 100


def write(study: ReleaseContents, folder: Path) -> list[dict[str, Any]]:
    """Returns a dataset card's `configs`.

    Empty configs and splits would not load, and are left out.
    """
    kinds: dict[str, Sequence[_Row]] = {
        "references": study.annotations,
        "utterances": study.utterances,
        "recordings": study.recordings,
    }
    (folder / "data").mkdir(exist_ok=True)
    configs: list[dict[str, Any]] = []
    for name, rows in kinds.items():
        paths = []
        for split in get_args(records.Split):
            if own := [each for each in rows if each.split == split]:
                paths.append({"split": split, "path": f"data/{name}-{split}.parquet"})
                _write(own, folder, paths[-1]["path"])
        if paths:
            configs.append({"config_name": name, "default": not configs, "data_files": paths})
    return configs


def _write(rows: Sequence[_Row], folder: Path, path: str) -> None:
    pictures = _PICTURES if isinstance(rows[0], records.Annotation) else {}
    features = {"info": {"features": {name: {"_type": "Image"} for name in pictures}}}
    schema = pa.schema(
        [*((name, _PICTURE) for name in pictures), *_arrow(type(rows[0]))],
        metadata={"huggingface": json.dumps(features)},
    )

    def filled(row: dict[str, Any]) -> dict[str, Any]:
        paths = row.get("image_paths")
        return row | {
            name: paths and {"bytes": (folder / paths[kind]).read_bytes(), "path": paths[kind]}
            for name, kind in pictures.items()
        }

    step = _GROUP_ROWS if pictures else len(rows)
    with pq.ParquetWriter(folder / path, schema, compression="zstd") as writer:
        for first in range(0, len(rows), step):
            group = [filled(each.model_dump()) for each in rows[first : first + step]]
            writer.write_table(pa.Table.from_pylist(group, schema))


def _arrow(annotation: Any) -> Any:
    """Types come from the records, so that a split with only nulls matches the others."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return _PLAIN[type(arguments[0])]
    if origin in (Annotated, Union, UnionType):
        return _arrow(next(each for each in arguments if each is not NoneType))
    if origin is tuple:
        return pa.list_(_arrow(arguments[0]))
    if issubclass(annotation, BaseModel):
        return pa.struct({n: _arrow(f.annotation) for n, f in annotation.model_fields.items()})
    return _PLAIN[annotation]
