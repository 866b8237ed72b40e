"""Grounds a phrase with Florence-2 or Kosmos-2, which write boxes as special tokens."""

import hashlib
import json
import re
from abc import abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from deixis_server.annotation.language_models.cache import ReplyCache
from deixis_server.annotation.language_models.replies import ModelReply
from deixis_server.experiments.grounding import prompts
from deixis_server.experiments.grounding.boxes import Box, clipped
from deixis_server.experiments.grounding.grounders import Grounding
from deixis_server.experiments.grounding.local_models import LocalModel
from deixis_server.experiments.grounding.questions import Question
from deixis_server.experiments.user_files import read_picture

_MAX_TOKENS = 64


class LocalVision(LocalModel):
    """A vision model in this process. Its replies are JSON, and are cached."""

    def __init__(self, name: str, device: str | None, cache: Path) -> None:
        super().__init__(name, device)
        self._cache = ReplyCache(cache)

    @abstractmethod
    def look(self, model: Any, processor: Any, picture: Image.Image, prompt: list[str]) -> Any:
        """Run the model, and return the content of its reply."""

    def reply(self, path: Path, prompt: list[str]) -> ModelReply:
        def fetch() -> ModelReply:
            with self.using() as (model, processor):
                found = self.look(model, processor, read_picture(path), prompt)
            return ModelReply(text=json.dumps(found, ensure_ascii=False))

        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        request = {"model": self.name, "image_sha256": digest, "prompt": prompt}
        return self._cache.reply(request, fetch)


class LocalGrounder(LocalVision):
    """Its reply has the model's text, if any, and its boxes in pixels, best first."""

    @abstractmethod
    def prompt(self, phrase: str, context: str) -> list[str]:
        """Return the prompt, in parts that the caller joins."""

    def __call__(self, question: Question) -> Grounding:
        # Angle brackets in a participant's words would be read as the model's own tags.
        prompt = self.prompt(*(re.sub("[<>]", " ", each) for each in prompts.caption(question)))
        reply = self.reply(question.picture, prompt)
        boxes = json.loads(reply.text)["boxes"]
        return Grounding("".join(prompt), reply, tuple(boxes[0]) if boxes else None)


class Florence(LocalGrounder):
    _TASK = "<CAPTION_TO_PHRASE_GROUNDING>"

    def classes(self, config: Any) -> tuple[str, str]:
        return "Florence2ForConditionalGeneration", "Florence2Processor"

    def prompt(self, phrase: str, context: str) -> list[str]:
        return [self._TASK, phrase, context]

    def look(self, model: Any, processor: Any, picture: Image.Image, prompt: list[str]) -> Any:
        inputs = processor(text="".join(prompt), images=picture, return_tensors="pt")
        (tokens,) = model.generate(
            **inputs.to(model.device), max_new_tokens=_MAX_TOKENS, num_beams=3, do_sample=False
        )
        text = processor.decode(tokens, skip_special_tokens=False)
        # The processor would drop a pronoun's box, and the first box would then belong to a noun in
        # the context.
        processor.post_processor.banned_grounding_tokens.clear()
        found = processor.post_process_generation(text, task=self._TASK, image_size=picture.size)
        return {"text": text, "boxes": found[self._TASK]["bboxes"]}


class Kosmos(LocalGrounder):
    def classes(self, config: Any) -> tuple[str, str]:
        return "Kosmos2ForConditionalGeneration", "Kosmos2Processor"

    def prompt(self, phrase: str, context: str) -> list[str]:
        """Kosmos-2 grounds the phrase at the end of its prompt, so the context comes first."""
        earlier = context.removeprefix(prompts.AS_IN)
        return ["<grounding>", earlier and f" {earlier} ", f"<phrase>{phrase}</phrase>"]

    def look(self, model: Any, processor: Any, picture: Image.Image, prompt: list[str]) -> Any:
        # The processor crops to a square. The picture is squeezed into one first, so that nothing
        # is cropped and the returned fractions refer to the whole picture.
        square = picture.resize((max(picture.size),) * 2, Image.Resampling.BICUBIC)
        inputs = processor(text="".join(prompt), images=square, return_tensors="pt")
        (tokens,) = model.generate(
            **inputs.to(model.device), max_new_tokens=_MAX_TOKENS, do_sample=False
        )
        text = processor.decode(tokens, skip_special_tokens=True)
        _, entities = processor.post_process_generation(text)
        boxes: list[Box] = [
            clipped(tuple(np.multiply(box, picture.size * 2)), picture.size)
            for _, _, own in entities
            for box in own
        ]
        written = processor.post_process_generation(text, cleanup_and_extract=False)
        return {"text": written, "boxes": boxes}
