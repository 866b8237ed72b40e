"""A stream as NumPy arrays."""

import io
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from numpy.lib import format as npy

from deixis_server.formats.zip_stream import drain, stream_zip
from deixis_server.session.resampling.selection import Selected

_IN_MEMORY_BYTES = 4 * 2**20


def selected_npz(selected: Selected, scratch: Path, described: bool = False) -> Iterator[bytes]:
    return stream_zip(_members(selected, scratch, described))


def several_npz(chosen: Mapping[str, Selected], scratch: Path) -> Iterator[bytes]:
    """Several streams in one file, with arrays named `KEY/NAME`."""
    return stream_zip(
        (f"{key}/{name}", parts)
        for key, selected in chosen.items()
        for name, parts in _members(selected, scratch, described=False)
    )


def _members(
    selected: Selected, scratch: Path, described: bool
) -> Iterator[tuple[str, Iterable[bytes]]]:
    """A .npy header holds the array's length, so all blocks are gathered before any is sent."""
    kinds = selected.empty.per_sample | selected.empty.per_row
    lengths = dict.fromkeys(kinds, 0)
    with ExitStack() as stack:
        files = {
            name: stack.enter_context(SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(scratch)))
            for name in kinds
        }
        for block in selected.blocks:
            for name, array in (block.per_sample | block.per_row).items():
                files[name].write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                lengths[name] += len(array)

        def header(name: str) -> bytes:
            fields = npy.header_data_from_array_1_0(kinds[name])
            fields["shape"] = (lengths[name], *kinds[name].shape[1:])
            npy.write_array_header_1_0(buffer := io.BytesIO(), fields)
            return buffer.getvalue()

        for name in kinds:
            yield f"{name}.npy", chain([header(name)], drain(files[name]))
        for name in ("coordinate_frame", "bone_space") if described else ():
            np.save(buffer := io.BytesIO(), getattr(selected.description, name) or "")
            yield f"{name}.npy", [buffer.getvalue()]
