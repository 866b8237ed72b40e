from fractions import Fraction

import numpy as np
import pytest

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError
from deixis.streams import StreamDescription
from deixis.timecode import RATES, Label
from deixis_server.datasets.imports import streams as series
from deixis_server.datasets.imports.streams import Frames
from deixis_server.formats.session_zip.sync_plot import sync_plot
from deixis_server.session.samples.recording import Recordings, concatenate
from deixis_server.session.summary import summarise
from deixis_server.storage import schema, sessions, streams
from tests.support.bench import UNIX_NS, Bench
from tests.support.series import add_series
from tests.support.staged import hall, hold

BODY = StreamDescription(
    name="file/body",
    kind="rigid_body",
    timing="frames",
    dtype="float32",
    shape=(7,),
    rate_hz="100",
)
POSES = np.random.default_rng(1).normal(size=(1000, 7)).astype(np.float32)


def add(database, session_id, start_s=0, blocks=None, rate_hz=100):
    blocks = blocks or [Frames(first, POSES[first : first + 300]) for first in range(0, 1000, 300)]
    start_ns = round(start_s * SECOND_NS)
    return add_series(database, session_id, BODY, blocks, start_ns, rate_hz, "stated", 5)


def read(database, session_id, stream_id, *window):
    recording = Recordings(database).open(session_id)
    stream = recording.stream(stream_id)
    block = concatenate(stream, recording.read(stream, *window))
    return block.per_sample | block.per_row


def summary(database, session_id):
    return summarise(Recordings(database).open(session_id))


def epochs(database):
    """Those of the stored batches, which must all be a session's."""
    with database.read() as tx:
        stored, held = (
            set(tx.scalars(table.select().with_only_columns(table.c.epoch)))
            for table in (schema.batches, schema.session_streams)
        )
    assert stored == held
    return stored


def test_a_series_joins_a_recorded_session_at_its_measured_rate(bench):
    bench.add_agent()
    bench.run(1)
    session_id = bench.start()
    bench.run(4)
    before = summarise(bench.finish(session_id))
    rate_hz, frames = Fraction(100_005, 1000), np.r_[0:200, 250:1000]
    stream_id = add(bench.database, session_id, -1, [Frames(frames, POSES[frames])], rate_hz)

    got, after = read(bench.database, session_id, stream_id), bench.summary(session_id)
    assert got["frame"].tolist() == [*range(101, 200), *range(250, 501)]
    assert got["values"].tobytes() == POSES[got["frame"]].tobytes()
    true_ns = [round((frame / rate_hz - 1) * SECOND_NS) for frame in got["frame"].tolist()]
    assert np.abs(got["time_ns"] - true_ns).max() <= 1
    window = read(bench.database, session_id, stream_id, 2 * SECOND_NS, 3 * SECOND_NS)
    assert window["frame"].tolist() == list(range(301, 401))
    recorded, added = after.streams
    assert (recorded, after.revision) == (before.streams[0], before.revision + 1)
    assert [(round(g.start_ns / 1e7), g.cause) for g in added.gaps] == [(100, "frames_lost")]
    assert (added.placement.method, added.placement.error_without_latency_ns) == ("stated", 5)
    assert added.placement.drift_ppm == pytest.approx(50)
    assert b"stated" in sync_plot(bench.open(session_id).timeline)
    with pytest.raises(ConflictError, match="keeps its length"):
        series.lengthen(bench.database, session_id, 20 * SECOND_NS)


def test_a_series_is_unseen_until_whole_and_harmless_to_repeat(database):
    session_id = series.new_session(database, "old", 10 * SECOND_NS).id

    def failing():
        yield from (Frames(frame, POSES[frame : frame + 1]) for frame in range(500))
        assert summary(database, session_id).streams == []
        raise BadInputError("cut off")

    with pytest.raises(BadInputError, match="cut off"):
        add(database, session_id, blocks=failing())
    with database.read() as tx:
        assert (streams.load_streams(tx), epochs(database)) == ({}, set())
    stream_id = add(database, session_id)
    first = summary(database, session_id)
    assert add(database, session_id, blocks=[Frames(0, POSES)]) == stream_id
    with pytest.raises(ConflictError, match="other samples"):
        add(database, session_id, blocks=[Frames(0, POSES + 1)])
    with pytest.raises(ConflictError, match="No sample of file/body"):
        add(database, session_id, start_s=11)
    with pytest.raises(BadInputError, match="go back"):
        add(database, session_id, blocks=[Frames(0, POSES), Frames(999, POSES)])
    assert summary(database, session_id) == first
    assert first.streams[0].gaps == ()

    add(database, session_id, start_s=2)
    moved = read(database, session_id, stream_id)
    assert (moved["time_ns"][0], moved["values"].tolist()) == (2e9, POSES[:800].tolist())
    assert len(epochs(database)) == 1


def test_a_session_of_files_is_lengthened_and_labelled(sqlite):
    session_id, rate = series.new_session(sqlite, "old", 10 * SECOND_NS).id, RATES["25"]
    add(sqlite, session_id)
    ten = rate.count(Label(10, 0, 0, 0))
    for count, at_s in ((ten, 1), (ten + 50, 3), (ten + 25 * 3600, 12)):
        series.add_timecode(sqlite, session_id, "file/ltc", rate, count, at_s * SECOND_NS)
    series.lengthen(sqlite, session_id, 15 * SECOND_NS)
    series.lengthen(sqlite, session_id, SECOND_NS)

    found = summary(sqlite, session_id)
    assert [(each.first, each.last) for each in found.timecode] == [
        ("09:59:59:00", "10:00:10:24"),
        ("11:00:00:00", "11:00:02:24"),
    ]
    assert [(g.start_ns, g.end_ns, g.cause) for g in found.streams[0].gaps] == [
        (10e9, 15e9, "ended")
    ]
    assert series.new_session(sqlite, "old", 1, session_id=session_id).take == 1
    assert series.new_session(sqlite, "old", 1).take == 2


def test_a_session_of_files_takes_nothing_from_the_hub(sqlite):
    bench = Bench(sqlite)
    bench.add_agent()
    hold(bench, "room", hall())
    bench.run(1)
    running = bench.start()
    made = series.new_session(sqlite, "old", 3600 * SECOND_NS, start_wall_ns=2 * UNIX_NS)
    bench.run(1)
    bench.kill_hub()
    bench.start_hub()
    bench.run(1)
    with sqlite.read() as tx:
        assert sessions.newest_first(tx, 1)[0].id == running

    assert len(bench.finish(running).timeline.staged) == 1
    assert len(bench.values(running)) == 200
    timeline = bench.open(made.id).timeline
    assert (timeline.streams, timeline.staged, timeline.duration_ns) == ((), (), 3600e9)
