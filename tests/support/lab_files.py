"""Files as a backup recorder and Motive would write them, and an import with no hub around it."""

import shutil
import struct
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import sqlalchemy as sa
from scipy.spatial.transform import Rotation

from deixis.fields import new_id
from deixis.ltc.encoder import LtcEncoder
from deixis_server.datasets.imports import build as import_build
from deixis_server.datasets.imports.request import NewImport, Summary
from deixis_server.datasets.imports.uploads import path_of
from deixis_server.jobs.work import Work
from deixis_server.session.samples.recording import Recordings, concatenate
from deixis_server.settings import Settings
from deixis_server.storage import schema

RATE_HZ = 24_000


def clicks(time_s):
    """A smooth pulse at every whole second."""
    return 0.5 * np.exp(-((((time_s + 0.5) % 1 - 0.5) / 5e-4) ** 2))


def backup(path, generator, from_s, seconds, ppm=0, ltc=True, stamp=True, **speed):
    """It hears `clicks` from true time `from_s`, with the generator's LTC on a second channel."""
    true_hz = RATE_HZ * (1 + ppm / 1e6)
    first, count = round(from_s * true_hz), round(seconds * true_hz)
    channels = [clicks(np.arange(first, first + count) / true_hz)]
    if ltc:
        encoder = LtcEncoder(generator.rate, generator.start, true_hz / generator.speed)
        channels.append(encoder.render(first, count))
    soundfile.write(path, np.column_stack(channels), RATE_HZ, "PCM_24")
    if stamp:
        rate = generator.rate
        day_s = rate.count(generator.start) / rate.fps + first / true_hz * generator.speed
        add_stamp(path, round(day_s % (rate.frames_per_day / rate.fps) * RATE_HZ), rate, **speed)
    return path


def add_stamp(path, time_reference, rate, **speed):
    """A bext chunk as in EBU Tech 3285, and iXML."""
    bext = bytes(338) + struct.pack("<QH", time_reference, 1) + bytes(254)
    ixml = (
        f"<BWFXML><SPEED><TIMECODE_RATE>{rate.fps.numerator}/{rate.fps.denominator}</TIMECODE_RATE>"
        f"<TIMECODE_FLAG>{'DF' if rate.drop_frame else 'NDF'}</TIMECODE_FLAG>"
        + "".join(f"<{key}>{value}</{key}>" for key, value in speed.items())
        + "</SPEED></BWFXML>"
    ).encode()
    body = path.read_bytes()[8:]
    body += bytes(len(body) % 2)
    for name, content in ((b"bext", bext), (b"iXML", ixml + b" " * (len(ixml) % 2))):
        body += name + struct.pack("<I", len(content)) + content
    path.write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)


def motive_csv(path, things, rate_hz=120, order=None, timecodes=None, first=0, **settings):
    """Each thing is (type, name, parent, values): poses or points, a row a frame, NaN if unseen."""
    heads, columns = [], []
    for kind, name, parent, values in things:
        parts = [("Position", "XYZ", values[:, :3] * 1000)]
        if values.shape[1] == 7:
            turns = values[:, 3:]
            if order:
                angles = Rotation.from_quat(turns).as_euler(order, degrees=True)
                turns = angles[:, [order.index(axis) for axis in "XYZ"]]
            parts.insert(0, ("Rotation", "XYZW"[: turns.shape[1]], turns))
        for quantity, axes, numbers in parts:
            heads += [(kind, name, '"1F"', parent or "", quantity, axis) for axis in axes]
            columns += [["" if np.isnan(n) else f"{n:.6f}" for n in each] for each in numbers.T]
    frames = range(first, first + len(columns[0]))
    leading = [list(map(str, frames)), [f"{frame / rate_hz:.6f}" for frame in frames]]
    titles = [("",) * 5 + ("Frame",), ("Type", "Name", "ID", "Parent", "", "Time (Seconds)")]
    if timecodes:
        leading.append(timecodes)
        titles.append(("",) * 5 + ("TimeCode",))
    rows = list(zip(*titles, *heads, strict=True))
    if not any(parent for _, _, parent, _ in things):
        del rows[3]
    stated = {
        "Format Version": "1.25",
        "Take Name": "Take 1",
        "Take Notes": "",
        "Capture Frame Rate": f"{rate_hz:.6f}",
        "Export Frame Rate": f"{rate_hz:.6f}",
        "Total Exported Frames": str(len(frames)),
        "Rotation Type": order or "Quaternion",
        "Length Units": "Millimeters",
        "Coordinate Space": "Global",
    } | settings
    rows = [sum(stated.items(), ()), (), *rows, *zip(*leading, *columns, strict=True)]
    path.write_text("".join(",".join(row) + "\n" for row in rows), encoding="utf-8")
    return path


def motive_timecodes(generator, frames, per_label=4):
    counts, subframes = np.divmod(frames, per_label)
    labels = generator.rate.labels(generator.rate.count(generator.start) + counts).tolist()
    return [
        "{:02}:{:02}:{:02}:{:02}.{:02}".format(*label, subframe)
        for label, subframe in zip(labels, subframes.tolist(), strict=True)
    ]


def run_import(database, *paths, progress=lambda *_: None, **options):
    """As the hub's worker process would."""
    files = [{"name": path.name, "size": path.stat().st_size} for path in paths]
    request = NewImport(files=files, **options)
    order = {
        "import": request.model_dump(mode="json"),
        "session_id": request.session_id or new_id(),
    }
    with TemporaryDirectory() as folder:
        for number, path in enumerate(paths):
            (copy := path_of(Path(folder), request, number)).parent.mkdir()
            shutil.copyfile(path, copy)
        work = Work(database, Settings(), "", order, Path(folder), progress)
        return Summary(**import_build.build(work).result)


def read_stream(database, session_id, name):
    recording = Recordings(database).open(session_id)
    (stream,) = [s for s in recording.timeline.streams if s.description.name == name]
    block = concatenate(stream, recording.read(stream))
    return stream, block.per_sample | block.per_row


def click_times_s(time_ns, samples):
    """The middles of the clicks that are whole."""
    level = np.abs(samples.astype(float))
    loud = np.flatnonzero(level > 0.05 * level.max())
    pulses = np.split(loud, np.flatnonzero(np.diff(loud) > 100) + 1)
    whole = [rows for rows in pulses if rows[0] > 0 and rows[-1] < len(level) - 1]
    return np.array([np.average(time_ns[rows], weights=level[rows]) for rows in whole]) / 1e9


def stored_rows(database):
    """How many each table has, but for what is only derived."""
    with database.read() as tx:
        return {
            name: tx.scalar(sa.select(sa.func.count()).select_from(table))
            for name, table in schema.metadata.tables.items()
            if name != "layouts"
        }
