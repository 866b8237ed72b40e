"""Reads and checks a file of predicted boxes, and gives its JSON Schema."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import Field, TypeAdapter, ValidationError

from deixis.errors import BadInputError
from deixis_server.experiments.grounding.benchmark import Benchmark
from deixis_server.experiments.grounding.boxes import Box
from deixis_server.experiments.grounding.questions import Condition
from deixis_server.experiments.user_files import read_json

Predictions = dict[str, Box | None]

_Number = Annotated[float, Field(strict=True, ge=-1e9, le=1e9)]
_Box = Annotated[
    list[_Number],
    Field(min_length=4, max_length=4, description="x1, y1, x2, y2 in pixels from the top left"),
]
_Answer = Annotated[
    _Box | list[_Box] | None, Field(description="Only the first box counts. No box is a miss")
]
_ANSWER = TypeAdapter[Any](_Answer)


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Predictions by annotation key, or one such object for each context condition",
    } | TypeAdapter(dict[str, _Answer] | dict[Condition, dict[str, _Answer]]).json_schema()


def read_predictions(path: Path) -> dict[Condition | None, Predictions]:
    """Return the predictions by condition, or under None if the file names no condition."""
    content = read_json(path)
    if isinstance(content, dict) and set(content) & (known := set(get_args(Condition))):
        if others := sorted(set(content) - known):
            raise BadInputError(
                f'{path} has the key {others[0]!r}. Conditions are "no_context" and "context".'
            )
        return {condition: _boxes(own, path) for condition, own in content.items()}
    return {None: _boxes(content, path)}


def _boxes(content: Any, path: Path) -> Predictions:
    if not isinstance(content, dict):
        raise BadInputError(f'{path} must be a JSON object such as {{"0": [x1, y1, x2, y2]}}.')
    boxes: Predictions = {}
    for key, given in content.items():
        try:
            answer = _ANSWER.validate_python(given)
        except ValidationError as error:
            raise BadInputError(
                f"{path}: {key!r} has {str(given)[:60]}. Give four numbers [x1, y1, x2, y2], a "
                "list of such boxes, or null."
            ) from error
        first = answer[0] if answer and isinstance(answer[0], list) else answer
        boxes[key] = tuple(first) if first else None
    return boxes


def doubts(benchmark: Benchmark, predictions: Predictions) -> Iterator[str]:
    """Warn of mistakes in the file's format, which would look like a poor model."""
    boxes = list(filter(None, predictions.values()))
    if unknown := [key for key in predictions if key not in benchmark.keys]:
        yield f"Predictions whose key no annotation has: {len(unknown)}, such as {unknown[0]!r}."
    if boxes and max(map(max, boxes)) <= 1:
        yield "No coordinate is over 1. Boxes must be in pixels, not in fractions of the picture."
    if turned := sum(x2 < x1 or y2 < y1 for x1, y1, x2, y2 in boxes):
        yield f"Boxes that end before they begin: {turned}. Give corners, not a width and height."
