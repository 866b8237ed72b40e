"""COCO: the speaker's view at each reference, with a mask for every object in it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pycocotools import mask as rle

from deixis.errors import ConflictError, NotFoundError, first_line
from deixis.fields import Role, file_name
from deixis.models import LabelledUtterance, TimedReference
from deixis_server.jobs.work import Progress
from deixis_server.scenes.recorded_scene import RecordedScene
from deixis_server.scenes.rendering import builtin, camera_options
from deixis_server.scenes.rendering.views import RenderedView
from deixis_server.session.model import Session
from deixis_server.settings import Settings

Record = dict[str, Any]

_UNITS = (
    "Times are seconds from the session's start. Boxes are x, y, width and height in pixels from "
    "the top left. Camera poses are metres, then a quaternion as xyzw. Spans count code points."
)


def write(
    session: Session, folder: Path, progress: Progress, settings: Settings | None = None
) -> None:
    details, settings = session.details, settings or Settings()
    found = [(u, each) for u in session.references.utterances for each in u.references]
    if not found:
        raise ConflictError(
            f"{details.name} has no references. A worker proposes them once it is transcribed."
        )
    (folder / "images").mkdir()
    images: list[Record] = []
    annotations: list[Record] = []
    records: list[Record] = []
    for done, (utterance, reference) in enumerate(found):
        progress(done / len(found), f"View {done + 1} of {len(found)}")
        records.append(record := _record(utterance, reference))
        try:
            view = _view(session.scene, utterance.speaker, reference, settings)
        except (ConflictError, NotFoundError) as error:
            record["no_view"] = first_line(error)
            continue
        images.append(image := _image(view, len(images) + 1, reference))
        (folder / "images" / image["file_name"]).write_bytes(view.picture())
        ids = {}
        for annotation in _annotations(view):
            ids[annotation["object"]] = len(annotations) + 1
            annotations.append({"id": len(annotations) + 1, "image_id": image["id"], **annotation})
        for referent in record["referents"]:
            referent["annotation_id"] = ids.get(referent["name"])
        record["image_id"] = image["id"]
        record["annotation_ids"] = [ids[r.name] for r in reference.referents if r.name in ids]
    if not images:
        raise ConflictError(f"No reference of {details.name} has a view. {records[0]['no_view']}")
    names = sorted({annotation["category"] for annotation in annotations})
    category_ids = {name: number for number, name in enumerate(names, start=1)}
    for annotation in annotations:
        annotation["category_id"] = category_ids[annotation.pop("category")]
    document = {
        "info": {
            "description": f"{details.name}, take {details.take}",
            "session_id": session.id,
            "units": _UNITS,
        },
        "licenses": [],
        "images": images,
        "annotations": annotations,
        "categories": [
            {"id": number, "name": name, "supercategory": ""}
            for name, number in category_ids.items()
        ],
        "references": records,
    }
    # In ASCII, since pycocotools opens it in the system's encoding.
    with (folder / "annotations.json").open("w", encoding="ascii") as file:
        json.dump(document, file)


def _view(
    scene: RecordedScene, speaker: str, reference: TimedReference, settings: Settings
) -> RenderedView:
    """The speaker's view, as the hub's routes render it by default."""
    wearer = next((role for role in get_args(Role) if role == speaker), None)
    if wearer is None:
        raise ConflictError(f"{speaker!r} is neither main nor interlocutor.")
    size, instant = (
        camera_options.size_px(settings.view_size),
        scene.instant(str(reference.midpoint)),
    )
    return instant.view(scene.library.store, builtin.render, wearer, size, settings.view_fov_deg)


def _image(view: RenderedView, number: int, reference: TimedReference) -> Record:
    facts = view.described()
    kept = ("room", "time_s", "timecode", "seen_from", "camera", "intrinsics", "coordinate_frame")
    return {
        "id": number,
        "file_name": f"{number:06}-{file_name(reference.id)}.png",
        "width": view.camera.width,
        "height": view.camera.height,
        **{name: facts[name] for name in (*kept, "notes")},
    }


def _annotations(view: RenderedView) -> Iterator[Record]:
    by_column = np.asfortranarray(view.instances)
    ids = view.room.instance_ids()
    for name, pixels in view.pixels().items():
        encoded = rle.encode((by_column == ids[name]).astype(np.uint8))
        yield {
            "object": name,
            "category": view.room.objects[ids[name] - 1].kind or name,
            "segmentation": {"size": encoded["size"], "counts": encoded["counts"].decode()},
            "area": pixels,
            "bbox": rle.toBbox(encoded).tolist(),
            "iscrowd": 0,
        }


def _record(utterance: LabelledUtterance, reference: TimedReference) -> Record:
    return reference.model_dump(mode="json", exclude={"candidates", "referents"}) | {
        "image_id": None,
        "annotation_ids": [],
        "referents": [{"name": each.name, "annotation_id": None} for each in reference.referents],
        "speaker": utterance.speaker,
        "utterance": utterance.text,
        "utterance_id": utterance.id,
        "utterance_corrected": utterance.corrected,
        "outdated": utterance.outdated,
        "no_view": None,
    }
