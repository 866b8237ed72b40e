"""What finds the box of a phrase: a model, here or elsewhere, or a baseline."""

from collections.abc import Callable
from typing import NamedTuple

from deixis_server.annotation.language_models.replies import ModelReply
from deixis_server.experiments.grounding.boxes import Box
from deixis_server.experiments.grounding.questions import Question


class Grounding(NamedTuple):
    prompt: str
    reply: ModelReply
    box: Box | None


Grounder = Callable[[Question], Grounding]
