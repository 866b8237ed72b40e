"""One chat completion over HTTP. The `openai` package does the retries and the waiting."""

import re
import weakref
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai
from pydantic import BaseModel, Field, ValidationError

from deixis.errors import BadInputError, DeixisError, UnavailableError, first_line
from deixis_server.annotation.language_models.replies import BadReplyError, ModelReply

RETRIES = 3

_HEADERS = {"accept", "accept-encoding", "content-length", "content-type", "host", "user-agent"}
_REFUSED_PROMPT = re.compile(r"context[ _](length|size|window)|content[ _](filter|policy)", re.I)


class SettingNames(NamedTuple):
    """The names under which the user set these values, for use in error messages."""

    url: str = "DEIXIS_LLM_URL"
    model: str = "DEIXIS_LLM_MODEL"
    key: str = "DEIXIS_LLM_KEY"
    timeout: str = "DEIXIS_LLM_TIMEOUT_S"


VARIABLES = SettingNames()


class _CompletionMessage(BaseModel):
    content: str | None = None


class _CompletionChoice(BaseModel):
    message: _CompletionMessage
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    """We validate replies ourselves, because the `openai` package does not."""

    choices: list[_CompletionChoice] = Field(min_length=1)
    usage: _Usage | None = None


def api_url(url: str, names: SettingNames = VARIABLES) -> str:
    """Adds /v1, unless the path has a version already, as in /v1beta/openai."""
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.netloc or parts.query:
        # The message leaves out the URL, which may hold a key.
        raise BadInputError(
            f"{names.url} must be as in http://127.0.0.1:8000/v1, with no password or query. "
            f"A key goes in {names.key}."
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions")
    version = "" if re.search(r"/v\d+\w*(/|$)", path) else "/v1"
    return f"{parts.scheme}://{parts.netloc}{path}{version}"


def _own_headers(key: str | None, request: Any) -> None:
    # The package adds headers from OPENAI_* variables, which are meant for another endpoint.
    for name in set(request.headers) - _HEADERS:
        del request.headers[name]
    if key:
        request.headers["authorization"] = f"Bearer {key}"


class Endpoint:
    def __init__(
        self, url: str, key: str | None, timeout_s: float, names: SettingNames = VARIABLES
    ) -> None:
        self.url = api_url(url, names)
        self._names = names
        self._key = key
        self._timeout_s = timeout_s
        self._refused_options: set[str] = set()
        local = re.fullmatch(r"localhost|127[.\d]+|::1", urlsplit(self.url).hostname or "")
        http = openai.DefaultHttpxClient(
            trust_env=not local,
            follow_redirects=False,
            event_hooks={"request": [partial(_own_headers, key)]},
        )
        weakref.finalize(self, http.close)
        self._openai = openai.OpenAI(
            base_url=self.url,
            api_key="replaced before sending",
            timeout=timeout_s,
            max_retries=RETRIES,
            http_client=http,
        )

    def complete(self, body: Mapping[str, Any]) -> ModelReply:
        try:
            completion = _Completion.model_validate_json(self._post(body))
        except openai.APIError as error:
            # Not chained: a server's message can quote the key.
            raise self._explain(error, body["model"]) from None
        except ValidationError:
            raise UnavailableError(
                f"{self.url} answered, but not with a chat completion. Check that "
                f"{self._names.url} is the address of an OpenAI-compatible API."
            ) from None
        choice, usage = completion.choices[0], completion.usage or _Usage()
        return ModelReply(
            text=choice.message.content or "",
            cut_off=choice.finish_reason == "length",
            prompt_tokens=usage.prompt_tokens,
            reply_tokens=usage.completion_tokens,
        )

    def _post(self, body: Mapping[str, Any]) -> bytes:
        """Hosted reasoning models take no temperature, and know max_tokens by another name."""
        options = dict(body)
        if "temperature" in self._refused_options:
            options.pop("temperature", None)
        if "max_tokens" in self._refused_options and "max_tokens" in options:
            options["max_completion_tokens"] = options.pop("max_tokens")
        try:
            return self._openai.post("/chat/completions", cast_to=bytes, body=options)
        except openai.BadRequestError as error:
            refused = error.param if str(error.code).startswith("unsupported") else None
            if refused not in ("temperature", "max_tokens") or refused not in options:
                raise
            self._refused_options.add(refused)
            return self._post(body)

    def _explain(self, error: openai.APIError, model: str) -> DeixisError:
        where, names = f"The model endpoint {self.url}", self._names
        if isinstance(error, openai.APITimeoutError):
            return UnavailableError(
                f"{where} did not answer within {self._timeout_s:g} s. Check that it runs, or "
                f"raise {names.timeout}."
            )
        if not isinstance(error, openai.APIStatusError):
            return UnavailableError(
                f"{where} cannot be reached ({first_line(error.__cause__ or error)}). Start it, "
                f"or check {names.url}."
            )
        status, said = error.status_code, self._quote(error)
        if status == 413 or (status == 400 and _REFUSED_PROMPT.search(f"{error.code} {said}")):
            return BadReplyError(f"the endpoint refused the prompt ({said})")
        if status in (401, 403):
            cause = "refused the key" if self._key else "wants a key"
            step = f"Set {names.key} to one that it accepts."
        elif status == 429:
            cause, step = "is over its rate limit or quota", "Retry later."
        elif status == 404:
            cause, step = f"does not serve {model!r}", f"Check {names.model} and {names.url}."
        elif status < 400:
            cause, step = "has moved", f"Set {names.url} to its new address."
        else:
            cause, step = f"failed on {model!r}", f"Check {names.model}, and the endpoint's log."
        return UnavailableError(f"{where} {cause} ({said}). {step}")

    def _quote(self, error: openai.APIStatusError) -> str:
        body = error.body
        if isinstance(body, dict):
            body = body.get("message") or body.get("detail") or body
        said = str(body or "").replace("\0", "")
        if self._key:
            said = said.replace(self._key, "[key]")
        return " ".join(f"HTTP {error.status_code} {said}".split())[:200]
