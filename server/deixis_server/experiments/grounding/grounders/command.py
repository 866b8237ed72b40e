"""Runs a model as a separate command, which answers each line of JSON with a line of JSON."""

import hashlib
import json
import os
import queue
import shlex
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from deixis.errors import BadInputError, UnavailableError
from deixis_server.annotation.language_models.cache import ReplyCache
from deixis_server.annotation.language_models.replies import ModelReply
from deixis_server.experiments.grounding import prompts
from deixis_server.experiments.grounding.grounders import Grounding, box_formats
from deixis_server.experiments.grounding.questions import Question
from deixis_server.experiments.user_files import opened_picture

_CLOSING_S = 5


class Adapter:
    """The command's process, which starts at the first request. Its other output goes to `log`."""

    def __init__(self, command: str, log: Path, timeout_s: float) -> None:
        self.command, self._log, self._timeout_s = command, log, timeout_s
        self._process: subprocess.Popen[bytes] | None = None
        self._replies = queue.SimpleQueue[str | None]()
        self._lock = threading.Lock()

    def ask(self, request: dict[str, str]) -> ModelReply:
        with self._lock:
            process = self._process = self._process or self._start()
            assert process.stdin
            with suppress(OSError):  # If the process has ended, the reading thread reports it.
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
            try:
                text = self._replies.get(timeout=self._timeout_s)
            except queue.Empty:
                # The process is killed, or its late reply would be mistaken for that of the next
                # request.
                process.kill()
                raise UnavailableError(
                    f"The command gave no reply in {self._timeout_s:g} s. It must print "
                    f'{{"reply": "..."}} on a line, and flush. See {self._log}, or raise --timeout.'
                ) from None
            if text is None:
                self._replies.put(None)
                last = self._log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
                raise UnavailableError(
                    f"The command ended without a reply ({last[:200] or 'silently'}). "
                    f"See {self._log}."
                )
            return ModelReply(text=text)

    def close(self) -> None:
        if process := self._process:
            assert process.stdin
            with suppress(OSError):
                process.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_CLOSING_S)
            process.kill()
            process.wait()

    def _start(self) -> subprocess.Popen[bytes]:
        log = self._log.open("ab", buffering=0)
        try:
            process = subprocess.Popen(
                self.command if os.name == "nt" else shlex.split(self.command),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"PYTHONUNBUFFERED": "1"},
            )
        except (OSError, ValueError) as error:
            log.close()
            raise BadInputError(
                f"Cannot start {self.command!r}: {error}. Check --command."
            ) from error
        threading.Thread(target=self._read, args=(process.stdout, log), daemon=True).start()
        return process

    def _read(self, output: IO[bytes], log: IO[bytes]) -> None:
        try:
            with output, log:
                for line in output:
                    try:
                        self._replies.put(str(json.loads(line)["reply"]))
                    except (ValueError, KeyError, TypeError):
                        log.write(line)
        finally:
            self._replies.put(None)


class CommandGrounder:
    def __init__(
        self, adapter: Adapter, convention: box_formats.Convention, cache: Path, trained: bool
    ) -> None:
        """A model that is `trained` on one box format is not told how to write boxes."""
        self._adapter, self._convention, self._trained = adapter, convention, trained
        self._cache = ReplyCache(cache)

    def __call__(self, question: Question) -> Grounding:
        with opened_picture(question.picture) as picture:
            size = picture.size
        form = (
            "Give its coordinates." if self._trained else box_formats.form(self._convention, size)
        )
        asked = {"prompt": prompts.grounding(question, form), "phrase": question.phrase}
        digest = hashlib.sha256(question.picture.read_bytes()).hexdigest()
        reply = self._cache.reply(
            {"command": self._adapter.command, "image_sha256": digest, **asked},
            lambda: self._adapter.ask({"image": str(question.picture.resolve()), **asked}),
        )
        box = box_formats.first_box(reply.answer, self._convention, size)
        return Grounding(asked["prompt"], reply, box)
