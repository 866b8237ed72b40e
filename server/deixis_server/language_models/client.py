"""Asking a model: from the cache where it can, and once more when a reply is bad."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from deixis.errors import UnavailableError
from deixis_server.language_models.cache import ReplyCache, Request
from deixis_server.language_models.endpoint import Endpoint
from deixis_server.language_models.replies import BadReplyError, Reply
from deixis_server.settings import Settings

Parsed = TypeVar("Parsed")
# As the chat API has it: a role, and content that is text or a list of text and image parts.
Message = Mapping[str, Any]


class LanguageModel:
    """Threads may share one. Options, such as `max_tokens` or `seed`, go into the request."""

    def __init__(
        self, url: str, name: str, cache: Path, key: str | None = None, timeout_s: float = 60
    ) -> None:
        self.name = name
        self._endpoint = Endpoint(url, key, timeout_s)
        self._cache = ReplyCache(cache)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        if not (settings.llm_url and settings.llm_model):
            raise UnavailableError(
                "A language model needs both DEIXIS_LLM_URL and DEIXIS_LLM_MODEL. "
                "See docs/language-models.md."
            )
        key = settings.llm_key.get_secret_value() if settings.llm_key else None
        cache = settings.data_folder() / "replies"
        return cls(settings.llm_url, settings.llm_model, cache, key, settings.llm_timeout_s)

    def complete(self, messages: Sequence[Message], **options: Any) -> Reply:
        """Whatever the model says is cached, good or bad."""
        request = self._request(messages, options)
        return self._cache.reply(request, lambda: self._endpoint.complete(request["body"]))

    def ask(
        self, messages: Sequence[Message], parse: Callable[[str], Parsed], **options: Any
    ) -> Parsed:
        """`parse` raises BadReplyError with a fault, which the model is told of once.

        After two bad replies neither stays cached, so that a later call starts afresh.
        """
        first = self.complete(messages, **options)
        try:
            return _parsed(first, parse)
        except BadReplyError as fault:
            complaint = f"That reply cannot be used: {fault}. Answer again, in the form asked for."
        again = [
            *messages,
            # A model that ran on until it was cut off must not fill its own context.
            {"role": "assistant", "content": first.answer[:2000] or "(nothing)"},
            {"role": "user", "content": complaint},
        ]
        try:
            return _parsed(self.complete(again, **options), parse)
        except BadReplyError:
            for asked in (messages, again):
                self._cache.set_aside(self._request(asked, options))
            raise

    def _request(self, messages: Sequence[Message], options: Mapping[str, Any]) -> Request:
        # The address counts, since some servers answer to any model's name.
        body = {"model": self.name, "messages": list(messages), "temperature": 0, **options}
        return {"url": self._endpoint.url, "body": body}


def _parsed(reply: Reply, parse: Callable[[str], Parsed]) -> Parsed:
    if reply.cut_off:
        raise BadReplyError("it was cut off at the limit of tokens")
    return parse(reply.answer)
