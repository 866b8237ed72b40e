"""The rig through pylsl: outlets, inlets and an XDF file, in a network of loopback alone.

liblsl multicasts and broadcasts to find streams, so it is loaded nowhere else.
"""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import psutil

from benchmarks import rig
from benchmarks.children import Child, cpu_ms_per_s, say, when_told_to_stop
from benchmarks.xdf_file import CHUNK_NS, XdfWriter
from deixis.clocks import SECOND_NS

_CONFIGURATION = """\
[ports]
IPv6 = disable
[multicast]
ResolveScope = machine
ListenAddress = 127.0.0.1
MachineAddresses = {127.0.0.1}
AddressesOverride = {127.0.0.1}
Interfaces = {127.0.0.1}
[lab]
KnownPeers = {127.0.0.1}
[log]
level = -2
"""
_UNSHARE = ("unshare", "--map-root-user", "--net")
_OFFSET_EVERY = 10  # Chunks, which makes it LabRecorder's 5 s.
_PATIENCE_S = 60
_SETTLE_S = 2


def can_be_isolated() -> bool:
    return subprocess.run([*_UNSHARE, "true"], check=False).returncode == 0


def record(arrays: rig.Arrays, path: Path, seconds: float, pcs: tuple[str, ...]) -> Any:
    """The CPU used, and the samples written by stream."""
    isolated = (*_UNSHARE, "sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh")
    with closing(Child("lsl", "run", arrays.folder, path, seconds, *pcs, before=isolated)) as run:
        return run.hear()


def _run(folder: str, path: str, seconds: str, *pcs: str) -> None:
    (configuration := Path(path).with_suffix(".cfg")).write_text(_CONFIGURATION)
    os.environ["LSLAPICFG"] = str(configuration)
    with ExitStack() as stack:
        senders = [stack.enter_context(closing(Child("lsl", "send", folder, pc))) for pc in pcs]
        recorder = stack.enter_context(closing(Child("lsl", "receive", path)))
        for child in (*senders, recorder):
            child.hear()
        time.sleep(_SETTLE_S)
        parts = {"senders": [sender.pid for sender in senders], "recorder": [recorder.pid]}
        used = cpu_ms_per_s(parts, float(seconds))
        counts = recorder.finish()
    say({"cpu": used, "counts": counts})


def _pylsl() -> Any:
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    if up != {"lo"} or "LSLAPICFG" not in os.environ:
        sys.exit("LSL runs only in a network of loopback alone. Start it with ops/bench.")
    import pylsl

    return pylsl


def _send(folder: str, pc: str) -> None:
    pylsl, stopping, sources = _pylsl(), threading.Event(), rig.sources_of(pc)
    when_told_to_stop(stopping.set)
    outlets = {
        s: pylsl.StreamOutlet(pylsl.StreamInfo(s.name, "", s.width, s.rate_hz, s.dtype, s.name))
        for s in sources
    }
    for source, outlet in outlets.items():
        if not outlet.wait_for_consumers(_PATIENCE_S):
            sys.exit(f"Nothing came to record {source.name}.")
    say("sending")
    for push in rig.paced(rig.Arrays(Path(folder)), sources, stopping.is_set):
        outlets[push.source].push_chunk(push.rows, push.made_ns(len(push.rows) - 1) / SECOND_NS)


def _receive(path: str) -> None:
    pylsl, stopping = _pylsl(), threading.Event()
    when_told_to_stop(stopping.set)
    inlets = {}
    for source in rig.SOURCES:
        (info,) = pylsl.resolve_byprop("name", source.name, timeout=_PATIENCE_S)
        inlets[source] = pylsl.StreamInlet(info)
    for inlet in inlets.values():
        inlet.open_stream(_PATIENCE_S)
    with Path(path).open("wb") as file:
        writer, turn = XdfWriter(file), 0
        for source, inlet in inlets.items():
            writer.declare(source)
            inlet.time_correction(_PATIENCE_S)
        say("recording")
        while not stopping.wait(CHUNK_NS / SECOND_NS):
            for source, inlet in inlets.items():
                while True:
                    rows, times_s = inlet.pull_chunk(max_samples=source.rate_hz, as_numpy=True)
                    if len(times_s):
                        writer.add(source, times_s, rows)
                    if len(times_s) < source.rate_hz:
                        break
                if turn % _OFFSET_EVERY == 0:
                    offset_s = inlet.time_correction(_PATIENCE_S)
                    writer.add_offset(source, pylsl.local_clock() - offset_s, offset_s)
            turn += 1
        writer.close()
    say({source.name: count for source, count in writer.counts.items()})


if __name__ == "__main__":
    roles: dict[str, Any] = {"run": _run, "send": _send, "receive": _receive}
    roles[sys.argv[1]](*sys.argv[2:])
