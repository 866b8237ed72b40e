"""Seeded damage to a sound input: each parser gives a value or our own error, and nothing else.

NatNet and OSC packets are damaged beside their agents' tests.
"""

import io
import json
import re
import zipfile
from contextlib import closing, suppress
from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from deixis import wire
from deixis.errors import DeixisError
from deixis.ltc.decoder import LtcDecoder
from deixis.rig import load_rig
from deixis.timecode import RATES, Label, parse_rate
from deixis_agents.gloves.opengloves import parse_line
from deixis_agents.mtc.decoder import MtcDecoder
from deixis_agents.runtime.segments import SpoolSegment
from deixis_server.annotation.label_studio import personal_spans
from deixis_server.annotation.label_studio.reference_form import read_answer
from deixis_server.annotation.label_studio.transcript_form import read_regions
from deixis_server.annotation.language_models.replies import BadReplyError, parse_json
from deixis_server.datasets.imports import read_files
from deixis_server.datasets.imports.request import NewImport
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.restore_record import RECORD
from deixis_server.formats.session_zip.writer import archive
from deixis_server.formats.spill_file import SpillFile
from deixis_server.recording.ingest import validation
from deixis_server.scenes.rooms import files
from deixis_server.session.model import Session
from deixis_server.session.resampling.window import parse_window
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage import reference_tasks
from deixis_server.storage.database import Database
from tests.support.referring import Talk, span
from tests.support.shared_data import ROOT, real
from tests.support.studies import SHORT, Study

GOLDEN = ROOT / "tests/golden"
# What a parser is likeliest to trust.
ODD = [b"-1", b"0", b"1e999", b"nan", b"null", b"9" * 25, b'""', b"[]", b"{}", b"\xff" * 4, b"\n"]
with_files = settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])


@st.composite
def damaged(draw, content, head=3000):
    """Mostly near its beginning, where headers are."""
    for _ in range(draw(st.integers(1, 3))):
        rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        reach = min(len(content), head) if rng.random() < 0.8 else len(content)
        at, junk = int(rng.integers(reach + 1)), draw(st.sampled_from(ODD) | st.binary(max_size=4))
        number = re.compile(rb"-?\d[\d.]*").search(content, at)
        first, end = {
            "insert": (at, at),
            "overwrite": (at, at + len(junk)),
            "number": number.span() if number else (at, at),
            "cut": (at, len(content)),
        }[rng.choice(["insert", "overwrite", "number", "cut"], p=[0.15, 0.35, 0.4, 0.1])]
        content = content[:first] + junk + content[end:]
    return content


def in_our_words(parse, *arguments):
    try:
        parse(*arguments)
    except DeixisError as error:
        message = str(error)
    else:
        return
    assert message
    assert "\n" not in message


@pytest.mark.parametrize("name", ["tick-raw.bin", "tick-delta-zstd.bin"])
@settings(max_examples=400)
@given(st.data())
def test_a_tick(name, data):
    message = data.draw(damaged((GOLDEN / name).read_bytes(), 10**6))
    in_our_words(lambda: validation.check(wire.Tick.from_bytes(message), "a", {}))


@given(st.data())
def test_an_agents_message(data):
    messages = json.loads((GOLDEN / "messages.json").read_text())
    one = data.draw(st.sampled_from(messages["agent"]))
    in_our_words(wire.parse_agent_message, data.draw(damaged(json.dumps(one).encode())))


@with_files
@given(st.data())
def test_a_spool_gives_only_what_was_written_and_in_its_order(tmp_path, data):
    (path := tmp_path / "0.ticks").unlink(missing_ok=True)
    segment, written = SpoolSegment(path, new=True), [b'1234{"run":%d}' % n * 3 for n in range(8)]
    for message in written:
        segment.append(message)
    path.write_bytes(data.draw(damaged(path.read_bytes())))
    found = list(SpoolSegment(path, new=False).messages())
    assert found == [each for each in written if each in found]


@given(damaged(b"A512B100C0D4095E7(AB)12F1G2HL\n"))
def test_a_gloves_line(line):
    in_our_words(parse_line, line)


@given(st.lists(st.integers(0, 15), min_size=8, max_size=8), st.binary(max_size=4))
def test_midi_gives_only_labels_that_exist(nibbles, junk):
    sets = [[(nibbles[0] + 2 * n) % 16, *nibbles[1:]] for n in range(3)]
    sent = b"".join(bytes([0xF1, n << 4 | each[n]]) for each in sets for n in range(8))
    assert all(each.rate.has(each.label) for each in MtcDecoder().feed(junk + sent + junk, 0))


@given(arrays(np.float32, st.integers(0, 3000), elements=st.floats(width=32)))
def test_no_short_sound_is_timecode(sound):
    decoder = LtcDecoder(48_000)
    assert decoder.feed(sound) + decoder.finish() == []


@given(st.sampled_from([b"10:00:59;29", b"30000/1001", b"29.97df", b"12.5"]).flatmap(damaged))
def test_typed_times_and_rates(typed):
    text = typed.decode(errors="replace")
    in_our_words(lambda: RATES["25"].has(Label.parse(text)))
    in_our_words(parse_rate, text)
    in_our_words(parse_window, text, None)


@given(damaged(b'Sure! ```json\n{"run": "a2a2a2a2", "sequence": 4}\n```'))
def test_a_models_reply(reply):
    with suppress(BadReplyError):
        assert parse_json(reply.decode(errors="replace"), wire.Ack).sequence >= 0


@with_files
@given(damaged((ROOT / "docs/examples/rig.toml").read_bytes()))
def test_a_rig_file(tmp_path, content):
    (path := tmp_path / "rig.toml").write_bytes(content)
    in_our_words(load_rig, path)


@pytest.mark.parametrize(
    "name",
    [
        "optitrack-exports/sample_optitrack_take.csv",
        "optitrack-exports/walkingOptiTrack.c3d",
        "bwf/nuendo_mono.wav",
        "speech/bobby.TextGrid",
        "textgrid/short_format.TextGrid",
        "elan/test.eaf",
        "whisperx/aligned_transcript.json",
    ],
)
@with_files
@given(st.data())
def test_an_imported_file(tmp_path, name, data):
    path = tmp_path / real(name).name
    path.write_bytes(data.draw(damaged(real(name).read_bytes())))

    def read():
        request = NewImport(files=[{"name": path.name, "size": path.stat().st_size}])
        with closing(SpillFile()) as spill_file:
            found = read_files.read_all(request, [path], None, spill_file, lambda *_: None)
            return [list(each.read()) for file in found.recordings for each in file.series]

    in_our_words(read)


@cache
def room(name):
    return files.read_whole(real(name))


@pytest.mark.parametrize(
    "name", ["thor/furniture_kaykit/armchair.gltf", "thor/rooms/FloorPlan222_physics.json"]
)
@with_files
@given(st.data())
def test_a_room(name, data):
    content = data.draw(damaged(room(name)))

    def read():
        with files.as_room("It"):
            files.describe(content, "room")

    in_our_words(read)


@pytest.fixture(scope="module")
def session_zip(tmp_path_factory):
    """The members of a session's zip, by name."""
    folder = tmp_path_factory.mktemp("session")
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        session = Session(Recordings(database).open(Study(database).record(SHORT, "P01", "P02")))
        with zipfile.ZipFile(io.BytesIO(b"".join(archive(session, folder)))) as whole:
            return {name: whole.read(name) for name in whole.namelist()}


@pytest.mark.parametrize("name", ["manifest.json", RECORD])
@settings(with_files, max_examples=15)
@given(st.data())
def test_a_sessions_zip(session_zip, tmp_path, name, data):
    members = session_zip | {name: data.draw(damaged(session_zip[name], 10**6))}
    with zipfile.ZipFile(path := tmp_path / "session.zip", "w") as zipped:
        for member, content in members.items():
            zipped.writestr(member, content)
    with closing(Database(f"sqlite:///{tmp_path}/{id(data)}.sqlite")) as database:
        in_our_words(restore, database, path, lambda *_: None)


@st.composite
def misshapen(draw, value):
    """JSON with one value replaced."""
    keys = list(value) if isinstance(value, dict) else isinstance(value, list) and range(len(value))
    if not keys or not draw(st.integers(0, 5)):
        return draw(st.sampled_from([None, -1, 1e308, 10**30, True, "", "\0", [], {}, [[]], [{}]]))
    changed, key = value.copy(), draw(st.sampled_from(keys))
    changed[key] = draw(misshapen(value[key]))
    return changed


def test_an_annotation(sqlite, aligner):
    talk = Talk(sqlite, [text := "look at the sofa"], aligner)
    talk.correct(0)
    talk.work()
    with sqlite.read() as tx:
        (task,) = reference_tasks.of_session(tx, talk.session)
    where = {"start": 0, "end": 2}
    tag = {"id": "p", "from_name": "privacy", "type": "labels", "value": where}
    speech = [
        {"id": "r", "from_name": "kind", "type": "labels", "value": where | {"labels": ["speech"]}},
        {"id": "r", "from_name": "text", "type": "textarea", "value": where | {"text": [text]}},
    ]

    @settings(max_examples=300)
    @given(misshapen([*speech, tag]), misshapen([*span(text, "the sofa", "full", "3 Sofa"), tag]))
    def check(regions, labels):
        def rest(result):
            return personal_spans.split({"id": 1, "result": result})[0]

        in_our_words(lambda: read_regions(rest(regions), 3, ["main"]))
        in_our_words(lambda: read_answer(rest(labels), task, "a"))

    check()
