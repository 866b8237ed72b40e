"""Finds an utterance's topic and referring phrases, by a language model if one is set, else by
rule.
"""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from deixis_server.annotation.language_models.replies import BadReplyError
from deixis_server.annotation.references import prompts
from deixis_server.annotation.references.llm_answers import parse_phrases, parse_topic
from deixis_server.annotation.references.models import FoundPhrases
from deixis_server.annotation.references.phrases import FINDER, find_phrases
from deixis_server.settings import Settings

if TYPE_CHECKING:
    from deixis_server.annotation.language_models.client import LanguageModel

# Enough for a model that reasons first, and a limit for one that repeats itself.
MAX_TOKENS = 2048


class PhraseFinder:
    """`name` changes with the method or the model, which makes older results outdated."""

    def __init__(self, settings: Settings, replies: Path | None = None) -> None:
        self._settings = settings
        self._replies = replies
        self._english = settings.language == "en"
        self.name = FINDER if self._english else f"no rules for {settings.language}"
        if settings.llm_url:
            self.name = f"{settings.llm_model} (prompts {prompts.VERSION}), else {self.name}"

    def read(
        self,
        text: str,
        earlier: Sequence[str] = (),
        visible: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> FoundPhrases:
        """Finds the phrases in `text`.

        `earlier` holds previous utterances as "speaker: text", `visible` the labels of the objects
        in view, and `names` the labels and aliases of all the room's objects.
        """
        if not (self._settings.llm_url and text.strip()):
            return self._by_rule(text, names)
        model = self._model
        ask = partial(model.ask, max_tokens=MAX_TOKENS)
        try:
            topic = ask(prompts.for_topic(text, earlier, visible), parse_topic)
            asked = prompts.for_phrases(text, earlier, visible, names, topic)
            phrases = ask(asked, partial(parse_phrases, text))
        except BadReplyError as fault:
            return self._by_rule(text, names, f"{model.name} gave no usable reply: {fault}.")
        return FoundPhrases(phrases=phrases, topic=topic, author_kind="model", author=model.name)

    @cached_property
    def _model(self) -> "LanguageModel":
        # `openai` is slow to import, and bad settings should fail a job, not a worker's start.
        from deixis_server.annotation.language_models.client import LanguageModel

        return LanguageModel.from_settings(self._settings, self._replies)

    def _by_rule(self, text: str, names: Sequence[str], *notes: str) -> FoundPhrases:
        phrases = tuple(find_phrases(text, names)) if self._english else ()
        if not self._english:
            note = (
                f"No phrases are proposed: the rules know only English, and the language is "
                f"{self._settings.language!r}."
            )
            step = "" if self._settings.llm_url else " Set DEIXIS_LLM_URL to use a language model."
            notes = (*notes, note + step)
        return FoundPhrases(phrases=phrases, author_kind="rule", author=FINDER, notes=notes)
