"""Object detectors: GroundingDINO to ground a phrase, and any detector to list all objects."""

import json
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from deixis.streams import Array
from deixis_server.annotation.references.referents.lexicon import LEXICON
from deixis_server.experiments.grounding.boxes import Box, clipped
from deixis_server.experiments.grounding.grounders.local import LocalGrounder, LocalVision
from deixis_server.experiments.grounding.questions import Question

_LEAST_SCORE = 0.25
_NAMES_A_PASS, _KEPT = 40, 5


class Detection(NamedTuple):
    label: str
    box: Box
    score: float = 1


def _dino(
    model: Any, processor: Any, picture: Image.Image, parts: list[str]
) -> tuple[Array, Array]:
    """Return GroundingDINO's boxes, and each box's best token score for each part of the text."""
    inputs = processor(
        images=picture,
        text="".join(parts),
        return_tensors="pt",
        return_offsets_mapping=True,
        truncation=True,
        max_length=model.config.max_text_len,
    )
    starts, ends = inputs.pop("offset_mapping")[0].numpy().T
    outputs = model(**inputs.to(model.device))
    (found,) = processor.image_processor.post_process_object_detection(
        outputs, threshold=-1, target_sizes=[picture.size[::-1]]
    )
    by_token = outputs.logits[0, :, : len(starts)].sigmoid().cpu().numpy()
    edges = [0, *accumulate(map(len, parts))]
    scores = [
        by_token[:, (first <= starts) & (starts < ends) & (ends <= end)].max(axis=1, initial=0)
        for first, end in pairwise(edges)
    ]
    return found["boxes"].cpu().numpy().astype(float), np.column_stack(scores)


class GroundingDino(LocalGrounder):
    def classes(self, config: Any) -> tuple[str, str]:
        return "AutoModelForZeroShotObjectDetection", "AutoProcessor"

    def prompt(self, phrase: str, context: str) -> list[str]:
        """GroundingDINO needs lower case, and cuts a text at full stops and question marks."""
        parts = (each.lower().replace(".", " ").replace("?", " ") for each in (phrase, context))
        return [*parts, "."]

    def look(self, model: Any, processor: Any, picture: Image.Image, prompt: list[str]) -> Any:
        """The best box is used however low its score is, because every phrase has a referent."""
        boxes, scores = _dino(model, processor, picture, prompt)
        best = np.argsort(-scores[:, 0], kind="stable")[:_KEPT]
        return {
            "boxes": [clipped(boxes[row], picture.size) for row in best],
            "scores": scores[best, 0].astype(float).round(4).tolist(),
        }


class ObjectDetector(LocalVision):
    """Lists a picture's objects. A detector that takes text gets one fixed list of home objects."""

    def classes(self, config: Any) -> tuple[str, str]:
        if "grounding-dino" in config.model_type:
            return "AutoModelForZeroShotObjectDetection", "AutoProcessor"
        return "AutoModelForObjectDetection", "AutoImageProcessor"

    def candidates(self, question: Question) -> list[Detection]:
        found = json.loads(self.reply(question.picture, list(LEXICON.kinds)).text)
        return [Detection(label, tuple(box), score) for label, box, score in found]

    def look(self, model: Any, processor: Any, picture: Image.Image, prompt: list[str]) -> Any:
        found: list[tuple[str, Any, float]] = []
        if hasattr(processor, "tokenizer"):
            for first in range(0, len(prompt), _NAMES_A_PASS):
                names = prompt[first : first + _NAMES_A_PASS]
                parts = [part for name in names for part in (name, ". ")]
                boxes, scores = _dino(model, processor, picture, parts)
                for box, own in zip(boxes, scores[:, ::2], strict=True):
                    found.append((names[own.argmax()], box, float(own.max())))
        else:
            outputs = model(**processor(images=picture, return_tensors="pt").to(model.device))
            (seen,) = processor.post_process_object_detection(outputs, 0, [picture.size[::-1]])
            labels = [model.config.id2label[each] for each in seen["labels"].tolist()]
            found += zip(labels, seen["boxes"].tolist(), seen["scores"].tolist(), strict=True)
        return [
            Detection(label, clipped(box, picture.size), round(score, 4))
            for label, box, score in found
            if score >= _LEAST_SCORE
        ]
