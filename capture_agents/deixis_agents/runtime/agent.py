"""Runs a device: its own thread reads it, another spools, and the uplink sends."""

import asyncio
import logging
import re
import signal
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from deixis.clocks import HostClock
from deixis.errors import BadInputError, DeixisError, first_line
from deixis.fields import AGENT_NAME_PATTERN
from deixis.wire import Tick
from deixis_agents.runtime.collector import Collector
from deixis_agents.runtime.spool import DEFAULT_LIMIT_BYTES, Spool
from deixis_agents.runtime.uplink import Uplink

log = logging.getLogger(__name__)

# A device reads its hardware into the collector until `collector.stopping` is set.
Device = Callable[[Collector], None]

_TICK_S = 0.1
_RESTART_S = 1.0
# An idle hub acknowledges a tick after 2 s, when it can no longer belong to a new session.
_DRAIN_S = 3.0


@dataclass(frozen=True)
class AgentSettings:
    name: str
    hub: str
    token: str
    spool: Path
    spool_limit_bytes: int = DEFAULT_LIMIT_BYTES


class Agent:
    def __init__(
        self, device: Device, settings: AgentSettings, clock: HostClock | None = None
    ) -> None:
        if not re.fullmatch(AGENT_NAME_PATTERN, settings.name):
            raise BadInputError(
                f"{settings.name!r} cannot name an agent. Use up to 50 letters, digits, '.', '-' "
                "and '_'."
            )
        self.collector = Collector(settings.name, clock or HostClock())
        self._device = device
        self._settings = settings

    def stop(self) -> None:
        self.collector.stopping.set()

    def run(self) -> None:
        """Block until `stop`, or on the main thread until Ctrl-C or SIGTERM."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: self.stop())
        spool = Spool(self._settings.spool, self._settings.spool_limit_bytes)
        try:
            asyncio.run(self._run(spool))
        finally:
            spool.close()

    async def _run(self, spool: Spool) -> None:
        uplink = Uplink(self._settings.hub, self._settings.token, self.collector, spool)
        wake = partial(asyncio.get_running_loop().call_soon_threadsafe, uplink.wake.set)
        sending = asyncio.create_task(uplink.run())
        capturing = asyncio.create_task(asyncio.to_thread(self._capture, spool, wake))
        await asyncio.wait([sending, capturing], return_when=asyncio.FIRST_COMPLETED)
        self.stop()
        await capturing
        for _ in range(round(_DRAIN_S / _TICK_S)):
            if spool.is_empty() or not uplink.connected:
                break
            await asyncio.sleep(_TICK_S)
        if sending.done():
            sending.result()
        sending.cancel()
        if not spool.is_empty():
            log.warning("Unsent samples stay in %s for the next start.", spool.folder)

    def _capture(self, spool: Spool, wake: Callable[[], object]) -> None:
        collector = self.collector

        def tick(declare_all: bool, closing: bool = False) -> Tick:
            return collector.tick(declare_all=declare_all, closing=closing)

        reader = threading.Thread(target=self._read_device, name="device", daemon=True)
        reader.start()
        while not collector.stopping.wait(_TICK_S):
            spool.append(tick)
            collector.set_problem("spool", spool.problem())
            collector.set_problem("database", spool.holds.problem)
            wake()
        reader.join(timeout=2)
        spool.append(partial(tick, closing=True))
        wake()

    def _read_device(self) -> None:
        collector = self.collector
        reported = None
        while not collector.stopping.is_set():
            # The problem stands until the device has run for a while without failing again.
            recovery = threading.Timer(2 * _RESTART_S, collector.set_problem, ("driver", None))
            recovery.daemon = True
            recovery.start()
            try:
                self._device(collector)
                return
            except Exception as error:
                recovery.cancel()
                message = first_line(error)
                if not isinstance(error, DeixisError):
                    message = f"The device reader failed ({message}) and is being restarted."
                    if message != reported:
                        log.exception("The device reader failed.")
                reported = message
                collector.set_problem("driver", message)
                collector.report_gap("driver_failed", message, collector.clock.counter_ns())
                collector.stopping.wait(_RESTART_S)
