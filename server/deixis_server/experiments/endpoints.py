"""Connects to the model endpoint that an experiment names, which may differ from the worker's."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import ConfigDict, Field

from deixis.errors import BadInputError
from deixis.fields import Frozen, Name
from deixis_server.annotation.language_models.client import LanguageModel
from deixis_server.annotation.language_models.endpoint import SettingNames, api_url
from deixis_server.settings import load_settings

FLAGS = SettingNames("--url", "--model", "the variable named by --key-variable", "--timeout")


class EndpointModel(Frozen):
    """A model at an endpoint.

    `key_variable` names an environment variable, so no file has a key.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: Name
    url: str | None = None
    key_variable: str | None = None
    timeout_s: float = Field(default=120, gt=0, le=86_400)
    requests_per_minute: float | None = Field(default=None, ge=0.1)

    def connect(self, cache: Path, names: SettingNames = FLAGS) -> LanguageModel:
        """Connect to the model. DEIXIS_LLM_KEY is sent only to DEIXIS_LLM_URL."""
        settings = load_settings()
        if not (url := self.url or settings.llm_url):
            raise BadInputError(
                f"{self.model} needs an endpoint. Give its address as {names.url}, or in "
                "DEIXIS_LLM_URL."
            )
        key = None
        if self.key_variable:
            key = os.environ.get(self.key_variable, "").strip()
            if not (key and key.isascii() and key.isprintable()):
                # The variable's name is not shown, because the user may have given the key itself
                # by mistake.
                raise BadInputError(
                    f"The key of {self.model} is missing. Set {names.key} to it, in plain ASCII."
                )
        elif settings.llm_url and api_url(url, names) == api_url(settings.llm_url):
            key = settings.llm_key.get_secret_value() if settings.llm_key else None
        pace = spaced(60 / self.requests_per_minute) if self.requests_per_minute else None
        return LanguageModel(url, self.model, cache, key, self.timeout_s, names, pace)


def spaced(
    interval_s: float,
    now_s: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> Callable[[], None]:
    """Return a rate limiter, which lets one caller pass at a time, at least `interval_s` apart."""
    lock, due_s = threading.Lock(), now_s()

    def wait() -> None:
        nonlocal due_s
        with lock:
            sleep(max(0, due_s - now_s()))
            due_s = now_s() + interval_s

    return wait
