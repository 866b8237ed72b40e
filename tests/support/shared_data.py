"""Real recordings, read in place from a folder beside the checkout."""

import os
from pathlib import Path

import dpkt
import pytest

ROOT = Path(__file__).resolve().parents[2]
FOLDER = Path(os.environ.get("DEIXIS_TEST_DATA", ROOT.parent / "shared" / "data"))


def real(name):
    __tracebackhide__ = True  # So that the list of skips names the test's file, and not this one.
    path = FOLDER / name
    if not path.exists():
        pytest.skip(f"the real recording {path} is absent; see docs/testing.md")
    return path


def natnet_traffic():
    """The UDP payloads of a real connection to Motive 2.1, in order."""
    with real("natnet/python_natnet/traffic.pcapng").open("rb") as file:
        layers = [dpkt.ethernet.Ethernet(raw).data for _, raw in dpkt.pcapng.Reader(file)]
    datagrams = [getattr(layer, "data", None) for layer in layers]
    return [bytes(udp.data) for udp in datagrams if isinstance(udp, dpkt.udp.UDP)]
