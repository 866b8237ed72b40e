"""Grounders, which find the box of a phrase: local models, remote models and baselines."""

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
