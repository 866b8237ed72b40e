"""Reads what the C# core wrote, with the Python core."""

import base64
import json

import numpy as np

from deixis import codec
from deixis.wire import Tick

NUMBERS = {"name": "numbers", "kind": "test", "timing": "uneven", "dtype": "float32", "shape": [1]}
STATE = {"name": "state", "kind": "test", "timing": "state", "dtype": "float32", "shape": [1]}
BULK = {"name": "bulk", "kind": "test", "timing": "uneven", "dtype": "uint8", "ragged": True}


def parse(text):
    return Tick.from_bytes(base64.b64decode(text))


def unread(core):
    return [parse(text) for text in iter(core.read, None)]


def batches(ticks, name):
    known = {}
    for tick in ticks:
        known |= tick.header.streams
        for batch, payload in zip(tick.header.batches, tick.payloads, strict=True):
            description = known[batch.stream]
            if description.name.endswith(f"/{name}") and batch.count:
                yield codec.decode(description, payload, batch.encoding, batch.count, batch.rows)


def numbers(ticks, name="numbers"):
    return [n for each in batches(ticks, name) for n in each.arrays["values"].ravel().tolist()]


def ragged(ticks, name):
    """Each sample's host time, and its arrays."""
    for each in batches(ticks, name):
        for host_ns, end, rows in zip(
            each.stamps[:, 1].tolist(), np.cumsum(each.counts), each.counts, strict=True
        ):
            yield host_ns, {key: array[end - rows : end] for key, array in each.arrays.items()}


def texts(ticks, name):
    return {ns: json.loads(arrays["values"].tobytes()) for ns, arrays in ragged(ticks, name)}
