"""Timecode labels a session, ties its sound cards to mocap, and is never trusted blindly."""

import numpy as np
import pytest

from deixis.errors import BadInputError
from deixis.ltc.encoder import LtcEncoder
from deixis.rig import Rig
from deixis.timecode import RATES, Label
from deixis_server.session.sync_report import sync_report
from tests.support.bench import Bench
from tests.support.lab import Card, Generator, Midi, Mocap, begin

AUDIO = "card/microphones"


def lab(database, generator, for_card=None, rig=None, mocap=True, **card):
    bench = Bench(database, rig)
    if mocap:
        bench.add_agent("mocap", Mocap(generator, posed=False), ppm=60)
    device = Card(for_card or generator, **({"latency_ms": 30, "jitter_ms": 3, "ppm": 120} | card))
    return bench, bench.add_agent("card", device, offset_s=3).device


def record(bench, seconds=6):
    session, start_ns = begin(bench)
    bench.run(seconds)
    bench.finish(session)
    return session, start_ns


def late_ms(bench, session, start_ns, card):
    got = bench.read(session, AUDIO)
    assert (np.diff(got["time_ns"]) > 0).all()
    return (got["time_ns"] + start_ns - card.true_ns(got["frame"])) / 1e6


@pytest.mark.parametrize("rate", RATES)
def test_a_card_is_moved_onto_mocaps_time_and_its_samples_get_their_labels(sqlite, rate):
    generator = Generator(rate, start=(23, 59, 52, 0))
    bench, card = lab(sqlite, generator)
    session, start_ns = record(bench)
    placement = bench.stream(session, AUDIO).placement
    assert np.abs(late_ms(bench, session, start_ns, card)).max() < min(
        0.2, placement.error_ns / 1e6
    )
    assert (placement.method, placement.latency_ns) == ("timecode", pytest.approx(30e6, abs=1e6))
    got = bench.select(session, AUDIO, timecode=True)
    inside = np.abs(got["timecode_fraction"] - 0.5) < 0.498
    truth = [generator.text_at(ns) for ns in card.true_ns(got["frame"][inside][::37]).tolist()]
    assert got["timecode_label"][inside][::37].tolist() == truth
    summary = bench.summary(session)
    assert [each.source for each in summary.timecode] == ["card/timecode"]
    assert not any(stream.gaps for stream in summary.streams if stream.name.startswith("card"))


def test_with_ltc_alone_labels_are_exact_but_the_cards_latency_stays_unknown(sqlite):
    bench, card = lab(sqlite, Generator(), mocap=False)
    session, start_ns = record(bench)
    assert late_ms(bench, session, start_ns, card) == pytest.approx(30, abs=0.7)
    placement = bench.stream(session, AUDIO).placement
    assert (placement.latency_known, placement.error_ns) == (False, None)
    assert placement.error_without_latency_ns < 5e6
    got = bench.select(session, AUDIO, start="10:00:07:00", end="10:00:08:00")
    assert got["frame"][[0, -1]] == pytest.approx(np.array([7, 8]) * card.true_rate_hz, abs=1.5)


def test_a_latency_in_the_rig_file_is_taken_off(sqlite):
    streams = [{"name": "microphones", "latency_ms": 10}]
    rig = Rig(agents={"card": {"latency_ms": 20, "streams": streams}})
    bench, card = lab(sqlite, Generator(), rig=rig, mocap=False)
    session, start_ns = record(bench)
    assert late_ms(bench, session, start_ns, card) == pytest.approx(0, abs=0.7)
    placement = bench.stream(session, AUDIO).placement
    assert (placement.latency_from, placement.latency_ns) == ("rig", 30_000_000)


def test_two_cards_on_one_timecode_agree_to_the_sample(sqlite):
    bench, first = lab(sqlite, generator := Generator("25"), mocap=False)
    second = bench.add_agent("other", Card(generator, latency_ms=9, ppm=-200)).device
    session, start_ns = record(bench)
    got = bench.read(session, "other/microphones")
    other_ms = (got["time_ns"] + start_ns - second.true_ns(got["frame"])) / 1e6
    assert np.median(other_ms) == pytest.approx(
        np.median(late_ms(bench, session, start_ns, first)), abs=0.03
    )


@pytest.mark.parametrize(("frames", "latency_ms"), [(90, None), (-3, None), (1, None), (-1, 20)])
def test_a_generator_that_was_not_jammed_is_found_and_moves_nothing(sqlite, frames, latency_ms):
    (stray := Generator()).jam(frames)
    rig = Rig(agents={"mocap": {}, "card": {"latency_ms": latency_ms}})
    bench, card = lab(sqlite, Generator(), stray, rig, latency_ms=20)
    session, start_ns = record(bench)
    message = bench.findings()["timecode_disagrees", "card/timecode"]
    assert ("ahead of" if frames > 0 else "behind") in message
    assert bench.preflight.report().timecode.state == "disagreeing"
    assert late_ms(bench, session, start_ns, card) == pytest.approx(20 - (latency_ms or 0), abs=0.7)
    assert bench.stream(session, AUDIO).placement.method == "arrival"
    assert not sync_report(bench.open(session)).timecode_sources[0].agrees


@pytest.mark.parametrize(
    ("frames", "latency_ms", "genlocked"),
    [(-1, 1, True), (-2, 20, True), (-1, 3, False), (0, 45, True)],
)
def test_a_latency_of_a_frame_or_more_is_an_alarm_and_in_the_bound(
    sqlite, frames, latency_ms, genlocked
):
    (stray := Generator()).jam(frames)
    bench, card = lab(sqlite, Generator(), stray, latency_ms=latency_ms)
    bench.agents[0].device.genlocked = genlocked
    session, start_ns = record(bench, 2)
    (finding,) = bench.preflight.report().findings
    assert (finding.code, finding.severity) == ("implausible_latency", "alarm")
    worst_ms = np.abs(late_ms(bench, session, start_ns, card)).max()
    assert worst_ms == pytest.approx(-frames * 1000 / 30, abs=1)
    assert worst_ms < bench.stream(session, AUDIO).placement.error_ns / 1e6


def test_a_long_latency_that_the_rig_file_states_is_no_alarm(sqlite):
    rig = Rig(agents={"mocap": {}, "card": {"latency_ms": 45}})
    bench, _ = lab(sqlite, Generator(), rig=rig, latency_ms=45)
    session, _ = record(bench, 2)
    assert bench.findings() == {}
    assert bench.stream(session, AUDIO).placement.error_ns < 2e6


def test_sources_at_different_rates_disagree(sqlite):
    bench, _ = lab(sqlite, Generator("30"))
    bench.add_agent("midi", Midi(Generator("25")))
    bench.run(4)
    assert list(bench.findings()) == [("timecode_disagrees", "midi/timecode")]
    assert "another frame rate" in bench.findings()["timecode_disagrees", "midi/timecode"]


@pytest.mark.parametrize("frames", [-60, 3000])
def test_a_re_jam_in_mid_session_relabels_and_bends_nothing(sqlite, frames):
    bench, card = lab(sqlite, generator := Generator())
    session, start_ns = begin(bench)
    bench.run(5)
    generator.jam(frames)
    bench.run(5)
    assert "jumped from 10:00:09" in bench.findings()["device", "card"]
    bench.finish(session)
    assert np.abs(late_ms(bench, session, start_ns, card)).max() < 0.2
    assert len(bench.summary(session).timecode) == 2
    assert [cause for *_, cause in bench.gaps(session, "card/timecode")] == ["timecode_jump"] * (
        frames > 0
    )
    assert sync_report(bench.open(session)).streams[1].clock_breaks_ns == pytest.approx(
        [5e9], abs=1e8
    )
    assert bench.gaps(session, AUDIO) == []
    got = bench.select(session, AUDIO, start=generator.text_at(14 * 10**9 + 1000))
    assert got["frame"][0] == pytest.approx(14 * card.true_rate_hz, abs=1.5)
    with pytest.raises(BadInputError, match="jumped back" if frames < 0 else "jumped over"):
        bench.select(session, AUDIO, start="10:00:09:00" if frames < 0 else "10:01:00:00")


@pytest.mark.parametrize("out_s", [1, 25])
def test_audio_keeps_its_place_through_a_dropout(sqlite, out_s):
    bench, card = lab(sqlite, Generator(), cable := Generator())
    session, start_ns = begin(bench)
    bench.run(3)
    cable.on = False
    bench.run(out_s)
    if out_s > 1:
        assert "No timecode on channel 2. It is silent" in bench.findings()["device", "card"]
    cable.on = True
    bench.run(3)
    bench.finish(session)
    error_ms = bench.stream(session, AUDIO).placement.error_ns / 1e6
    assert np.abs(late_ms(bench, session, start_ns, card)).max() < min(0.5, error_ms)
    assert [cause for *_, cause in bench.gaps(session, "card/timecode")] == ["timecode_lost"]
    got = bench.select(session, AUDIO, start="10:00:08:15")
    assert got["frame"][0] == pytest.approx(8.5 * card.true_rate_hz, abs=4)


def test_motive_tells_drop_frame_at_the_first_minute(sqlite):
    bench = Bench(sqlite)
    bench.add_agent(
        "mocap", Mocap(generator := Generator("29.97", start=(1, 0, 52, 0)), posed=False)
    )
    session, _ = record(bench)
    assert [each.drop_frame for each in bench.summary(session).timecode] == [True, False]
    got = bench.select(session, "mocap/frame_info", timecode=True)
    # Each label's second mocap frame lies well inside it.
    own = got["subframe"] == 1
    truth = [generator.text_at(round(s * 1e9)) for s in got["values"][own]]
    assert [text.replace(";", ":") for text in got["timecode_label"][own]] == truth


def test_timecode_on_a_channel_that_is_transcribed_is_named(sqlite):
    bench = Bench(sqlite)
    card = bench.add_agent("card", Card()).device
    encoder = LtcEncoder(RATES["25"], Label(1, 0, 0, 0), 16_000)
    card.sound = lambda time_s: encoder.render(round(time_s[0] * 16_000), len(time_s))
    bench.run(3)
    assert "use --timecode-channel 1" in bench.findings()["device", "card"]


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ({"start": "10:00:07:30"}, "has no frame"),
        ({"start": "11:00:00:00"}, "runs from 10:00:04:29 to 10:00:10:29"),
        ({"start": "10:00:08:00", "end": 1}, "Swap them"),
        ({"start": "10:00:08"}, "Write it as"),
        ({"end": "1,5"}, "must be seconds"),
        ({"end": "nan"}, "must be seconds"),
    ],
)
def test_a_bad_window_is_explained(sqlite, window, cause):
    bench, _ = lab(sqlite, Generator())
    with pytest.raises(BadInputError, match=cause):
        bench.select(record(bench)[0], AUDIO, **window)


@pytest.mark.parametrize("after_s", [1, 8])
def test_a_re_jam_by_one_frame_moves_no_sample_and_widens_the_bound(sqlite, after_s):
    bench, card = lab(sqlite, motives := Generator(), cards := Generator())
    session, start_ns = begin(bench)
    bench.run(5)
    cards.jam(-1)
    bench.run(after_s)
    motives.on = False
    bench.run(7)
    bench.finish(session)
    errors_ms = late_ms(bench, session, start_ns, card)
    assert np.ptp(errors_ms) < 1
    assert np.abs(errors_ms).max() < bench.stream(session, AUDIO).placement.error_ns / 1e6 < 40
    assert bench.gaps(session, AUDIO) == []


@pytest.mark.parametrize(("genlocked", "mocap_hz"), [(False, 120), (True, 100)])
def test_cameras_that_may_run_free_add_one_of_their_frames_to_the_bound(
    sqlite, genlocked, mocap_hz
):
    bench, _ = lab(sqlite, Generator())
    mocap = bench.agents[0].device
    mocap.genlocked, mocap.rate_hz, mocap.true_rate_hz = genlocked, mocap_hz, mocap_hz
    session, _ = record(bench)
    errors_ms = [
        bench.stream(session, name).placement.error_ns / 1e6
        for name in ("mocap/timecode", "mocap/frame_info")
    ]
    assert errors_ms[0] > 1000 / mocap_hz > 1 > errors_ms[1]


def test_a_mocap_frame_that_begins_with_a_timecode_frame_has_its_label(sqlite):
    bench, _ = lab(sqlite, Generator("29.97df"))
    session, _ = record(bench)
    got = bench.select(session, "mocap/frame_info", timecode=True)
    own = [RATES["29.97df"].show(Label(*int(n).to_bytes(4, "big"))) for n in got["timecode"]]
    assert got["timecode_label"].tolist() == own
    for frames in range(10, 20):
        window = {"start": f"10:00:07;{frames}", "end": f"10:00:07;{frames + 1}"}
        assert bench.select(session, "mocap/frame_info", **window)["subframe"].tolist() == [
            0,
            1,
            2,
            3,
        ]


@pytest.mark.parametrize("anchored", [True, False])
def test_samples_that_a_card_loses_without_a_word_are_in_the_bound(sqlite, anchored):
    bench, card = lab(sqlite, motives := Generator(), Generator())
    session, start_ns = begin(bench)
    bench.run(5)
    hole, card.dropping = card._stream.next_frame, 320
    bench.run(1)
    motives.on = anchored
    bench.run(6)
    bench.finish(session)
    got = bench.read(session, AUDIO)
    truth_ns = card.true_ns(got["frame"] + 320 * (got["frame"] >= hole)) - start_ns
    errors_ns = np.abs(got["time_ns"] - truth_ns)
    assert errors_ns.max() < bench.stream(session, AUDIO).placement.error_ns
    # While Motive has the timecode too, only the hole's neighbours are off.
    assert np.mean(errors_ns > 1e6) < 0.02 or not anchored
