"""A model at an endpoint that an experiment names, which need not be the worker's."""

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


class Served(Frozen):
    """`key_variable` names the environment variable that holds the key, so no file holds one."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    model: Name
    url: str | None = None
    key_variable: str | None = None
    timeout_s: float = Field(default=120, gt=0, le=86_400)
    requests_per_minute: float | None = Field(default=None, ge=0.1)

    def connect(self, cache: Path, names: SettingNames = FLAGS) -> LanguageModel:
        """DEIXIS_LLM_KEY goes to DEIXIS_LLM_URL, and to no other address."""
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
                # Not quoted, since the key itself may have been given in the name's place.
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
    """Its callers pass one at a time, at least that far apart."""
    lock, due_s = threading.Lock(), now_s()

    def wait() -> None:
        nonlocal due_s
        with lock:
            sleep(max(0, due_s - now_s()))
            due_s = now_s() + interval_s

    return wait
