"""Each request with its reply, as a JSON file named by the request's hash."""

import base64
import hashlib
import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from deixis.errors import UnavailableError
from deixis.fields import new_id
from deixis_server.annotation.language_models.replies import ModelReply
from deixis_server.storage.atomic_files import written_whole

Request = Mapping[str, Any]

PNG_URL = "data:image/png;base64,"


class ReplyCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._guard = threading.Lock()
        self._asking: WeakValueDictionary[Path, threading.Lock] = WeakValueDictionary()

    def reply(self, request: Request, fetch: Callable[[], ModelReply]) -> ModelReply:
        """Threads that make the same request wait for one reply, so it is paid for once."""
        path = self._path(request)
        with self._guard:
            lock = self._asking.setdefault(path, threading.Lock())
        with lock:
            with suppress(OSError, ValueError, KeyError, TypeError):
                return ModelReply(**json.loads(path.read_bytes())["reply"], cached=True)
            reply = fetch()
            self._write(path, {"request": request, "reply": reply.model_dump(exclude={"cached"})})
            return reply

    def set_aside(self, request: Request) -> None:
        """Renames the reply's file, so that it can be inspected but is not served again."""
        path = self._path(request)
        with suppress(FileNotFoundError):
            path.replace(path.with_suffix(f".bad-{new_id()}.json"))

    def usage(self) -> dict[str, dict[str, int]]:
        """The replies and tokens in the cache, by model. Each reply was paid for once."""
        names = ("replies", "prompt_tokens", "reply_tokens", "uncounted")
        totals: dict[str, dict[str, int]] = {}
        for path in self._folder.glob("*/*.json"):
            with suppress(OSError, ValueError, KeyError, TypeError):
                entry = json.loads(path.read_bytes())
                reply, model = ModelReply(**entry["reply"]), entry["request"]["body"]["model"]
                counts = 1, reply.prompt_tokens, reply.reply_tokens, reply.prompt_tokens is None
                own = totals.setdefault(model, dict.fromkeys(names, 0))
                for name, count in zip(names, counts, strict=True):
                    own[name] += count or 0
        return dict(sorted(totals.items()))

    def _path(self, request: Request) -> Path:
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        return self._folder / digest[:2] / f"{digest}.json"

    def _write(self, path: Path, entry: Mapping[str, Any]) -> None:
        try:
            with written_whole(path) as partial:
                text = json.dumps(self._pictures_apart(entry), indent=1, ensure_ascii=False)
                partial.write_text(text, encoding="utf-8")
        except OSError as error:
            raise UnavailableError(
                f"Cannot keep the model's replies in {self._folder}: {error.strerror}. "
                "Make room there, or check its permissions."
            ) from error

    def _pictures_apart(self, value: Any) -> Any:
        """Many requests hold the same picture, so it is stored once and replaced by its path."""
        if isinstance(value, list):
            return [self._pictures_apart(each) for each in value]
        if not isinstance(value, Mapping):
            return value
        if value.get("type") != "image_url" or not value["image_url"]["url"].startswith(PNG_URL):
            return {name: self._pictures_apart(each) for name, each in value.items()}
        png = base64.b64decode(value["image_url"]["url"].removeprefix(PNG_URL))
        name = f"pictures/{hashlib.sha256(png).hexdigest()}.png"
        if not (self._folder / name).exists():
            with written_whole(self._folder / name) as partial:
                partial.write_bytes(png)
        return {"type": "image_url", "image_url": {"url": name}}
