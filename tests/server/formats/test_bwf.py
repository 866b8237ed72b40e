"""Broadcast WAV, read by wavinfo and libsndfile, beside the files of real recorders."""

import numpy as np
import pytest
import soundfile
from wavinfo import WavInfoReader

from deixis.errors import ConflictError
from deixis.timecode import Label
from deixis_server.formats.wav import bwf_writer
from deixis_server.formats.wav.bext import Slate
from deixis_server.formats.wav.riff import Wave
from tests.support.bench import Bench, Playback
from tests.support.lab import Card, Generator, Midi
from tests.support.moving import Take
from tests.support.shared_data import real


@pytest.fixture
def bench(sqlite):
    return Bench(sqlite)


def speed(info):
    return {each.tag: each.text for each in info.ixml.raw_xml.find("SPEED")}


def clicks(*true_s):
    return lambda time_s: sum(0.5 * np.exp(-(((time_s - at) / 3e-4) ** 2)) for at in true_s)


def test_clicks_keep_their_times_on_a_drifting_card_and_across_a_gap(bench, tmp_path):
    card = bench.add_agent("audio", Card(ppm=400), ppm=-50).device
    card.silent = True
    people = [{"pseudonym": "Å & <B>", "role": "main"}]
    take = Take(bench, name="Försök\x07 <1>", participants=people)
    card.sound = clicks(take.zero_s + 1.25, take.zero_s + 19.5)
    take.without(card, 1)
    bench.run(14)
    take.without(card, 1)
    (file,) = take.finish(4).export(bwf_writer, tmp_path)["files"]

    samples, rate_hz = soundfile.read(tmp_path / "audio-microphones.wav")
    assert (rate_hz, samples.shape) == (16_000, (320_000, 2))
    # Left uncorrected, the second would be 7 ms late.
    heard = samples[:160_000, 0].argmax(), 160_000 + samples[160_000:, 0].argmax()
    assert np.array(heard) / rate_hz == pytest.approx([1.25, 19.5], abs=2e-4)
    assert samples[heard, 0] == pytest.approx([0.5, 0.5], abs=0.01)
    edges_s = [gap[end] for gap in file["gaps"] for end in ("start_s", "end_s")]
    assert edges_s == pytest.approx([0, 1, 15, 16], abs=0.01)

    info = WavInfoReader(tmp_path / file["file"])
    assert (info.fmt.bits_per_sample, info.data.frame_count) == (24, 320_000)
    assert [track.name for track in info.ixml.track_list] == ["main (Å & <B>)", "channel 2"]
    assert (info.ixml.scene, info.ixml.take) == ("Försök  <1>", "1")
    assert (info.bext.time_reference, file["time_reference"]) == (0, None)
    assert "has no timecode" in info.bext.description
    assert "Gaps are silent" in info.bext.description
    assert file["placements"][0]["drift_ppm"] == pytest.approx(400, abs=10)
    assert "TIMECODE_RATE" not in speed(info)


def at_48_khz(bench, rate, label):
    """A session that starts as the frame with that label does."""
    generator = Generator(rate)
    rate = generator.rate
    before = int(3.9 * rate.fps)
    generator.start = rate.label(rate.count(Label(*label)) - before)
    bench.add_agent("audio", Card(generator, 48_000))
    bench.run(3.8)
    # The bench starts a session 5 ms before its present.
    bench.step_ns = round(before * rate.period_ns) + 5_000_000 - bench.true_ns
    bench.run(bench.step_ns / 1e9)
    bench.step_ns = 100_000_000
    return Take(bench, after_s=0).finish(1)


@pytest.mark.parametrize(
    ("name", "rate", "label"),
    [
        ("sounddevices_A101_3.WAV", "23.976", (12, 40, 14, 0)),
        ("zoomF8_Tr1.WAV", "25", (22, 40, 10, 0)),
    ],
)
def test_the_time_reference_is_that_of_a_real_recorder(bench, tmp_path, name, rate, label):
    theirs = WavInfoReader(real(f"bwf/{name}"))
    (file,) = at_48_khz(bench, rate, label).export(bwf_writer, tmp_path)["files"]

    ours = WavInfoReader(tmp_path / file["file"])
    assert ours.bext.time_reference == pytest.approx(theirs.bext.time_reference, abs=10)
    stated, stamp = speed(ours), "TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_"
    assert (stated.pop(f"{stamp}HI"), int(stated.pop(f"{stamp}LO"))) == (
        "0",
        file["time_reference"],
    )
    assert {"TIMECODE_RATE", "TIMECODE_FLAG"} < stated.keys()
    assert stated.items() <= speed(theirs).items()


@pytest.mark.parametrize(
    ("rate", "label", "frames", "flag"),
    [
        ("29.97df", (10, 1, 0, 2), 10 * 107_892 + 1800, "DF"),
        ("29.97", (10, 1, 0, 2), 10 * 108_000 + 1802, "NDF"),
        ("29.97df", (0, 0, 0, 10), 10, "DF"),
    ],
)
def test_the_time_reference_counts_true_samples(bench, tmp_path, rate, label, frames, flag):
    (file,) = at_48_khz(bench, rate, label).export(bwf_writer, tmp_path)["files"]
    info = WavInfoReader(tmp_path / file["file"])
    assert info.bext.time_reference == pytest.approx(frames * 1601.6, abs=10)
    assert (speed(info)["TIMECODE_RATE"], speed(info)["TIMECODE_FLAG"]) == ("30000/1001", flag)


@pytest.mark.parametrize("jam", [0, 500])
def test_late_timecode_is_counted_back_and_only_a_jump_is_called_one(bench, tmp_path, jam):
    generator = Generator("25")
    bench.add_agent("audio", Card(generator))
    generator.on = False
    take = Take(bench)
    for on in (False, True, False):
        generator.on = on
        bench.run(2)
    generator.on = True
    generator.jam(jam)
    (file,) = take.finish(2).export(bwf_writer, tmp_path)["files"]

    info = WavInfoReader(tmp_path / file["file"])
    assert info.bext.time_reference / 16_000 == pytest.approx(36_000 + take.zero_s, abs=3e-4)
    assert ("jumped" in info.bext.description) == bool(jam)


@pytest.mark.parametrize(("dtype", "subtype"), [("float32", "FLOAT"), ("int32", "PCM_24")])
def test_loud_sound_does_not_wrap_and_each_card_has_a_file(bench, tmp_path, dtype, subtype):
    square = np.repeat(np.tile([1, -1], 500), 50)[:, None]
    scale = 2 if dtype == "float32" else 2**31 - 256
    for name in ("a.b", "a-B"):
        bench.add_agent(name, Playback((scale * square).astype(dtype), 8001, ("main",), ppm=300))
    files = Take(bench).finish(1).export(bwf_writer, tmp_path)["files"]

    assert [each["file"] for each in files] == ["a-B-microphones.wav", "a-b-microphones-2.wav"]
    path = tmp_path / files[1]["file"]
    samples, _ = soundfile.read(path)
    assert (soundfile.info(path).subtype, len(samples)) == (subtype, 8001)
    assert np.median(np.abs(samples)) == pytest.approx(2 if dtype == "float32" else 1, abs=1e-3)
    assert np.count_nonzero(np.diff(samples > 0)) == pytest.approx(160, abs=1)
    assert int.from_bytes(path.read_bytes()[4:8], "little") == path.stat().st_size - 8


@pytest.mark.parametrize("name", ["odd", "even"])
def test_past_4_gb_it_is_rf64(bench, tmp_path, name):
    """The file is sparse: only its head and last second are written."""
    bench.add_agent("mtc", Midi(Generator("25", (23, 0, 0, 0))))
    take, wave = Take(bench, name=name).finish(1), Wave(96_000, 4, 96_000 * 3800, floats=False)
    slate, last = (
        Slate.of(take.scene.recording, wave, False),
        np.full((96_000, 4), 0.25, np.float32),
    )
    with (path := tmp_path / "long.wav").open("wb") as file:
        file.write(wave.head({b"bext": slate.bext(), b"iXML": slate.ixml(path.name, [*"abcd"])}))
        file.seek((wave.frames - len(last)) * 12, 1)
        file.write(wave.encoded(last) + wave.tail())

    assert path.stat().st_size > 2**32
    assert (soundfile.info(path).format, soundfile.info(path).frames) == ("RF64", wave.frames)
    assert (soundfile.read(path, start=-96_001)[0][:, 3] == [0] + [0.25] * 96_000).all()
    info = WavInfoReader(path)
    assert info.data.frame_count == wave.frames
    assert info.bext.time_reference / 96_000 == pytest.approx(82_800 + take.zero_s, abs=0.002)
    high, low = (int(speed(info)[f"TIMESTAMP_SAMPLES_SINCE_MIDNIGHT_{e}"]) for e in ("HI", "LO"))
    assert (high, low) == (1, info.bext.time_reference - 2**32)
    path.unlink()


def test_the_silence_under_an_imported_transcript_is_no_recording(bench, tmp_path):
    anchor = Playback(np.zeros((8000, 1), np.int16), 8000, ("main",))
    anchor.description = anchor.description.model_copy(update={"name": "silence"})
    bench.add_agent("transcript", anchor)
    with pytest.raises(ConflictError, match="has no audio"):
        Take(bench).finish(1).export(bwf_writer, tmp_path)
