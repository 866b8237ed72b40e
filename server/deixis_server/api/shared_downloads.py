"""Makes one download for all identical requests, and only a few downloads at a time.

A download is written to a temporary file, which each reader follows at its own pace. So a slow
reader holds neither memory nor a place in the queue.
"""

import asyncio
import shutil
import threading
import time
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from anyio import CapacityLimiter, to_thread

from deixis.errors import UnavailableError
from deixis_server.api.queues import Queue
from deixis_server.jobs.work import SPARE_BYTES
from deixis_server.session.resampling.selection import Selected
from deixis_server.session.samples.recording import Block
from deixis_server.session.sync.timeline_process import ASKED_NS

AT_ONCE = 2
_PART_BYTES = 2**18
# A download up to this size is given even when the disk is nearly full.
_SMALL_BYTES = 64 * 2**20

Make = Callable[["Download"], tuple[str, Iterable[bytes]]]


class Download:
    """`make` runs on a thread, and gives the file's name and its content."""

    def __init__(self, scratch: Path, make: Make) -> None:
        self.scratch = scratch
        self.name = ""
        self.readers = 0
        self.has_begun = False
        self.writing: asyncio.Task[None]
        self._make = make
        self._file: IO[bytes] | None = None
        self._size = 0
        self._seeking = threading.Lock()
        self._grown = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    def watched(self, selected: Selected) -> Selected:
        """Checks the disk and the readers at each block, because formats read all before their
        first byte.
        """

        def blocks() -> Iterator[Block]:
            size = 0
            for block in selected.blocks:
                size += sum(a.nbytes for a in (block.per_sample | block.per_row).values())
                self._check(size)
                yield block

        return replace(selected, blocks=blocks())

    def write(self) -> None:
        self._check(0)
        self.name, parts = self._make(self)
        self._file = TemporaryFile(dir=self.scratch)  # noqa: SIM115
        for part in parts:
            self._check(self._size)
            with self._seeking:
                self._file.seek(self._size)
                self._size += self._file.write(part)
            self._loop.call_soon_threadsafe(self.wake_readers)

    def wake_readers(self) -> None:
        self._grown.set()
        self._grown = asyncio.Event()

    async def has_more_than(self, size: int) -> bool:
        """Waits until the file exceeds `size` or is finished. Raises any error of the writing."""
        while self._size <= size and not self.writing.done():
            await self._grown.wait()
        if self.writing.done():
            self.writing.result()
        return self._size > size

    async def parts(self) -> AsyncIterator[bytes]:
        sent = 0
        while await self.has_more_than(sent):
            part = await to_thread.run_sync(self._read, sent)
            sent += len(part)
            yield part

    def close_if_unused(self) -> None:
        if self._file and self.writing.done() and not self.readers:
            self._loop.run_in_executor(None, self._file.close)  # Freeing gigabytes takes a while.

    def _read(self, start: int) -> bytes:
        assert self._file
        with self._seeking:
            self._file.seek(start)
            return self._file.read(_PART_BYTES)

    def _check(self, size: int) -> None:
        if not self.readers:
            raise UnavailableError("Nobody is waiting for this download any longer.")
        if size > _SMALL_BYTES and shutil.disk_usage(self.scratch).free < SPARE_BYTES:
            raise UnavailableError(
                "The hub's disk has under 1 GB left, which is kept for recording. Free some, or "
                "ask for a shorter window."
            )


class SharedDownloads:
    """Use it only from the event loop."""

    def __init__(self) -> None:
        self._queue = Queue(AT_ONCE)
        self._threads = CapacityLimiter(AT_ONCE)
        self._latest: dict[Hashable, Download] = {}

    @asynccontextmanager
    async def reading(self, key: Hashable, scratch: Path, make: Make) -> AsyncIterator[Download]:
        """Shares only a download that has not begun, so that no reader gets data older than its
        request.
        """
        download = before = self._latest.get(key)
        if download is None or download.has_begun:
            download = self._latest[key] = Download(scratch, make)
            download.writing = asyncio.create_task(self._write(download, before))
            download.writing.add_done_callback(lambda _: self._finish(key, download))
        download.readers += 1
        try:
            yield download
        finally:
            download.readers -= 1
            download.close_if_unused()

    async def _write(self, download: Download, before: Download | None) -> None:
        if before:
            await asyncio.wait([before.writing])
        async with self._queue.turn():
            download.has_begun = True
            # The timeline must be as new as the last reader's request.
            ASKED_NS.set(time.monotonic_ns())
            await to_thread.run_sync(download.write, limiter=self._threads)

    def _finish(self, key: Hashable, download: Download) -> None:
        if self._latest.get(key) is download:
            del self._latest[key]
        if not download.writing.cancelled():
            download.writing.exception()  # Marks it as seen. Any remaining readers report it.
        download.wake_readers()
        download.close_if_unused()
