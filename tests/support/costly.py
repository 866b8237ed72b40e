"""Small files that claim much memory, and a cap on a hub's memory."""

import io
import json
import struct
import threading
import zipfile
import zlib
from contextlib import contextmanager, suppress

import numpy as np
import psutil

from deixis_server.scenes.rooms import gltf_document

CAP_BYTES = 10**9


@contextmanager
def capped(pid):
    """Kills a process and its children when together they pass the cap. Gives their peak."""
    root, is_over, peak_bytes = psutil.Process(pid), threading.Event(), [0]

    def watch():
        while not is_over.wait(0.05):
            with suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                peak_bytes[0] = max(peak_bytes[0], sum(p.memory_info().rss for p in family))
                for process in family if peak_bytes[0] > CAP_BYTES else ():
                    process.kill()

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak_bytes
    finally:
        is_over.set()
        watcher.join()
        assert peak_bytes[0] <= CAP_BYTES


def black_png(side_px):
    """At one bit a pixel, which is quick to write."""

    def chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    head = struct.pack(">IIBBBBB", side_px, side_px, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes((side_px // 8 + 1) * side_px))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def glb(triangles=1, copies=1, textures=0, picture=b"", claimed_vertices=None, **replaced):
    """One strip of triangles, placed `copies` times, with a part for each texture."""
    steps = np.arange(triangles + 2)
    positions = np.column_stack([steps / len(steps), steps % 2, 0 * steps]).astype("<f4")
    corners = (np.arange(triangles)[:, None] + range(3)).astype("<u4")
    parts = [positions.tobytes(), positions[:, :2].tobytes(), corners.tobytes(), picture]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    forms = [("VEC3", 5126, len(steps)), ("VEC2", 5126, len(steps)), ("SCALAR", 5125, corners.size)]
    accessors = [
        {"bufferView": n, "type": form, "componentType": kind, "count": count}
        for n, (form, kind, count) in enumerate(forms)
    ]
    if claimed_vertices:  # With no view, glTF fills an accessor with zeros.
        accessors[0] = {"type": "VEC3", "componentType": 5126, "count": claimed_vertices}
    strip = {"attributes": {"POSITION": 0, "TEXCOORD_0": 1}, "indices": 2}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": list(range(copies))}],
        "nodes": [{"mesh": 0, "translation": [0, 0, -1 - n / 100]} for n in range(copies)],
        "meshes": [{"primitives": [strip | {"material": n} for n in range(textures)] or [strip]}],
        "materials": [
            {"pbrMetallicRoughness": {"baseColorTexture": {"index": n}}} for n in range(textures)
        ],
        "textures": [{"source": n} for n in range(textures)],
        "images": [{"bufferView": 3, "mimeType": "image/png"}] * textures,
        "buffers": [{"byteLength": starts[-1]}],
        "bufferViews": [
            {"buffer": 0, "byteOffset": starts[n], "byteLength": len(part)}
            for n, part in enumerate(parts)
        ],
        "accessors": accessors,
    }
    chunk = struct.pack("<I4s", starts[-1], b"BIN\0") + b"".join(parts)
    return gltf_document.write(document | replaced, chunk)


def zip_of_manifests(count, size):
    """The same deflated member is stored `count` times, because deflating it is slow."""
    block = zlib.compressobj(wbits=-15)
    blanks = block.compress(b" " * 10**6) + block.flush(zlib.Z_FULL_FLUSH)
    packed, checksum = blanks * (size // 10**6) + block.flush(), 0
    for _ in range(size // 10**6):
        checksum = zlib.crc32(b" " * 10**6, checksum)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(info := zipfile.ZipInfo(f"{number}/manifest.json"), packed)
            info.compress_type, info.file_size, info.CRC = zipfile.ZIP_DEFLATED, size, checksum
    return file.getvalue()


def ones(size):
    return json.dumps([1] * (size // 2), separators=(",", ":"))
