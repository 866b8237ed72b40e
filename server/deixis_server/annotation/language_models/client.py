"""Asks a language model, with a cache of replies and one retry after a bad reply."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, cast

from deixis.errors import UnavailableError
from deixis_server.annotation.language_models.cache import PNG_URL, ReplyCache, Request
from deixis_server.annotation.language_models.endpoint import VARIABLES, Endpoint, SettingNames
from deixis_server.annotation.language_models.replies import BadReplyError, ModelReply
from deixis_server.settings import Settings

Parsed = TypeVar("Parsed")
# As the chat API has it: a role, and content that is text or a list of text and image parts.
Message = Mapping[str, Any]


class Chat(Protocol):
    def complete(self, messages: Sequence[Message], **options: Any) -> ModelReply: ...


@dataclass
class ModelExchange(Generic[Parsed]):
    """The requests and replies for one question. `fault` says why the last reply was unusable."""

    asked: list[Sequence[Message]] = field(default_factory=list)
    replies: list[ModelReply] = field(default_factory=list)
    parsed: Parsed | None = None
    fault: str = ""


class LanguageModel:
    """Threads may share one. Options, such as `max_tokens` or `seed`, go into the request."""

    def __init__(
        self,
        url: str,
        name: str,
        cache: Path,
        key: str | None = None,
        timeout_s: float = 60,
        names: SettingNames = VARIABLES,
        pace: Callable[[], None] | None = None,
    ) -> None:
        """`pace` is called before each request that the cache cannot answer, and may wait."""
        self.name, self._pace = name, pace
        self._endpoint = Endpoint(url, key, timeout_s, names)
        self._cache = ReplyCache(cache)

    @classmethod
    def from_settings(cls, settings: Settings, cache: Path | None = None) -> Self:
        if not (settings.llm_url and settings.llm_model):
            raise UnavailableError(
                "A language model needs both DEIXIS_LLM_URL and DEIXIS_LLM_MODEL. "
                "See docs/language-models.md."
            )
        key = settings.llm_key.get_secret_value() if settings.llm_key else None
        cache = cache or settings.data_folder() / "replies"
        return cls(settings.llm_url, settings.llm_model, cache, key, settings.llm_timeout_s)

    def complete(self, messages: Sequence[Message], **options: Any) -> ModelReply:
        """Returns the model's reply, which is cached whether or not it is usable."""
        request = self._request(messages, options)

        def fetch() -> ModelReply:
            if self._pace:
                self._pace()
            return self._endpoint.complete(request["body"])

        return self._cache.reply(request, fetch)

    def ask(
        self, messages: Sequence[Message], parse: Callable[[str], Parsed], **options: Any
    ) -> Parsed:
        """Returns the parsed reply. If `parse` raises BadReplyError, the model is asked once more.

        After two bad replies neither stays cached, so that a later call starts afresh.
        """
        made = exchange(self, messages, parse, **options)
        if made.fault:
            for asked in made.asked:
                self._cache.set_aside(self._request(asked, options))
            raise BadReplyError(made.fault)
        return cast(Parsed, made.parsed)

    def _request(self, messages: Sequence[Message], options: Mapping[str, Any]) -> Request:
        # The URL is part of the cache key, because some servers accept any model name.
        body = {"model": self.name, "messages": list(messages), "temperature": 0, **options}
        return {"url": self._endpoint.url, "body": body}


def exchange(
    model: Chat, messages: Sequence[Message], parse: Callable[[str], Parsed], **options: Any
) -> ModelExchange[Parsed]:
    """Asks once more after a bad reply. Bad replies stay cached, since they are results too."""
    made = ModelExchange[Parsed]()
    for _ in range(2):
        made.asked.append(messages)
        try:
            made.replies.append(reply := model.complete(messages, **options))
        except BadReplyError as refusal:
            made.fault = str(refusal)
            break
        try:
            made.parsed, made.fault = _parsed(reply, parse), ""
            break
        except BadReplyError as fault:
            made.fault = str(fault)
        complaint = f"That reply cannot be used: {made.fault}. Answer again, in the form asked for."
        messages = [
            *messages,
            # Shortened, because a reply that ran on to the token limit would fill the context.
            {"role": "assistant", "content": reply.answer[:2000] or "(nothing)"},
            {"role": "user", "content": complaint},
        ]
    return made


def picture_part(png: bytes) -> Mapping[str, Any]:
    url = f"{PNG_URL}{base64.b64encode(png).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _parsed(reply: ModelReply, parse: Callable[[str], Parsed]) -> Parsed:
    if reply.cut_off:
        raise BadReplyError("it was cut off at the limit of tokens")
    return parse(reply.answer)
