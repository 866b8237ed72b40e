"""Grounds a phrase with a vision model behind an OpenAI-compatible endpoint."""

from PIL import Image

from deixis_server.annotation.language_models.client import Chat, picture_part
from deixis_server.experiments.grounding import prompts
from deixis_server.experiments.grounding.grounders import Grounding, box_formats
from deixis_server.experiments.grounding.questions import Question
from deixis_server.experiments.user_files import encoded, read_picture


class EndpointGrounder:
    def __init__(self, model: Chat, convention: box_formats.Convention, max_tokens: int) -> None:
        self._model, self._convention, self._max_tokens = model, convention, max_tokens

    def __call__(self, question: Question) -> Grounding:
        picture = read_picture(question.picture)
        size = box_formats.sent_size(self._convention, picture.size)
        prompt = prompts.grounding(question, box_formats.form(self._convention, size))
        sent = encoded(picture.resize(size, Image.Resampling.BICUBIC))
        content = [picture_part(sent), {"type": "text", "text": prompt}]
        reply = self._model.complete(
            [{"role": "user", "content": content}], max_tokens=self._max_tokens
        )
        box = box_formats.first_box(reply.answer, self._convention, picture.size)
        return Grounding(prompt, reply, box)
