import os
import subprocess
import sys

import libltc
import numpy as np
import pytest

from deixis.errors import BadInputError, UnavailableError
from deixis.timecode import RATES, Label
from deixis_agents.audio import portaudio
from deixis_agents.audio.device import Microphones, parse_speakers
from tests.support.devices import gathering
from tests.support.processes import deixis, until
from tests.support.shared_data import ROOT

NAME = "microphones"
BLOCK = np.arange(1920, dtype=np.int16).tobytes()  # 960 samples of two channels


class HandCard:
    """Calls back only when the test does: no virtual device can be made to overflow or hang."""

    rate_hz, channels, sample_format = 48_000, 2, "int16"

    def __init__(self):
        self.callbacks = []
        self.unplugged = False

    def open(self, on_block):
        if self.unplugged:
            raise UnavailableError("The card is not connected.")
        self.callbacks.append(on_block)
        return self

    def close(self):
        pass


def test_an_overflow_becomes_a_gap_of_the_samples_skipped():
    card = HandCard()
    with gathering(Microphones(card, {})) as gathered:
        (deliver,) = until(lambda: card.callbacks)
        deliver(BLOCK, 5.0, False)
        deliver(BLOCK, 5.0 + (960 + 4800) / 48_000, True)
        assert until(lambda: gathered.problem("dropped samples"))
    assert gathered.frames(NAME) == [*range(960), *range(5760, 6720)]
    assert [(gap.cause, "4800 samples" in gap.detail) for gap in gathered.gaps] == [
        ("overflow", True)
    ]


@pytest.mark.parametrize("times_s", [(0, 0, 0), (1.79e9, 5, 1.79e9), (float("nan"),) * 3], ids=str)
def test_capture_times_that_are_zero_or_wild_change_nothing(times_s):
    card = HandCard()
    with gathering(Microphones(card, {})) as gathered:
        (deliver,) = until(lambda: card.callbacks)
        for time_s, overflow in zip(times_s, (False, False, True), strict=True):
            deliver(BLOCK, time_s, overflow)
    frames = gathered.frames(NAME)
    assert frames[:1920] == list(range(1920))
    assert 1920 < frames[1920] < 1920 + 60 * 48_000


def test_a_stalled_card_raises_an_alarm_and_is_reopened():
    card = HandCard()
    with gathering(Microphones(card, {})) as gathered:
        (stalled,) = until(lambda: card.callbacks)
        stalled(BLOCK, 0, False)
        card.unplugged = True
        assert "No audio is being recorded" in until(lambda: gathered.problem("not connected"))
        card.unplugged = False
        until(lambda: len(card.callbacks) == 2)
        stalled(BLOCK, 0, False)  # It wakes too late, and is not believed.
        card.callbacks[1](BLOCK, 0, False)
        until(lambda: gathered.collector.problems() == ())
    frames = gathered.frames(NAME)
    assert len(frames) == 1920
    assert frames[960] > 48_000
    assert {gap.cause for gap in gathered.gaps} == {"stall"}


def test_channels_map_to_speakers_and_the_rest_are_only_recorded():
    card = HandCard()
    card.channels = 3
    description = Microphones(card, parse_speakers(["3=main", " 1 = Åsa 2"])).description()
    assert description.speakers == ("Åsa 2", None, "main")
    assert description.channels == ("Åsa 2", "channel 2", "main")
    with pytest.raises(BadInputError, match="channel 4, but only 3"):
        Microphones(card, {4: "main"})


@pytest.mark.parametrize(
    "pairs", [["main"], ["0=main"], ["main=1"], ["1=$5"], ["1=a", "1=b"]], ids=str
)
def test_a_bad_speaker_map_is_refused(pairs):
    with pytest.raises(BadInputError, match="speaker"):
        parse_speakers(pairs)


@pytest.fixture
def alsa_home(tmp_path):
    """With this as HOME, PortAudio has an input `rigfile` that reads in.raw."""
    (tmp_path / ".asoundrc").write_text(
        f'pcm.rigfile {{ type file; slave.pcm null; file /dev/null; infile "{tmp_path}/in.raw"; '
        'format raw; hint { show on; description "rig" } }'
    )
    (tmp_path / "in.raw").touch()
    return tmp_path


def record_from_portaudio(sample_format, target):
    """Runs in a process of its own, since PortAudio reads its configuration once."""
    card = portaudio.PortAudioCard(portaudio.find_input("rigfile"), 48_000, 2, sample_format)
    with gathering(Microphones(card, {})) as gathered:
        until(lambda: len(gathered.frames(NAME)) >= 48_000)
    np.save(target, gathered.array(NAME)[:48_000])


@pytest.mark.parametrize("sample_format", ["int16", "int24", "float32"])
def test_real_portaudio_delivers_every_format_bit_for_bit(alsa_home, sample_format):
    whole = np.random.default_rng(3).integers(-(2**23), 2**23, (48_000, 2), np.int32)
    expected = {
        "int16": (whole >> 8).astype(np.int16),
        "int24": whole << 8,
        "float32": (whole / 2**23).astype(np.float32),
    }[sample_format]
    packed = whole.view(np.uint8).reshape(-1, 4)[:, :3]
    (alsa_home / "in.raw").write_bytes((packed if sample_format == "int24" else expected).tobytes())
    code = "import sys, tests.agents.test_audio_agent as t; t.record_from_portaudio(*sys.argv[1:])"
    command = [sys.executable, "-c", code, sample_format, alsa_home / "out.npy"]
    subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | {"HOME": str(alsa_home), "PYTHONPATH": "ops"},
        check=True,
    )
    recorded = np.load(alsa_home / "out.npy")
    assert recorded.dtype == expected.dtype
    assert np.array_equal(recorded, expected)


def test_inputs_are_listed_and_an_unknown_one_is_named(alsa_home):
    assert "rigfile (ALSA)" in deixis("agent", "audio", "--list", HOME=str(alsa_home)).stdout
    result = deixis("agent", "audio", "--device", "Scarlett", cwd=alsa_home, HOME=str(alsa_home))
    (line,) = result.stderr.splitlines()
    assert (result.returncode, "Scarlett" in line, "--list" in line) == (1, True, True)


def test_the_timecode_channel_is_never_a_speaker():
    card = HandCard()
    assert Microphones(card, {}, timecode_channel=1).description().speakers == (None, "speaker 2")
    with pytest.raises(BadInputError, match="to a speaker and to timecode"):
        Microphones(card, {2: "main"}, timecode_channel=2)


def read_timecode_from_portaudio():
    card = portaudio.PortAudioCard(portaudio.find_input("RIG file", "alsa"), 48_000, 2, "int16")
    opening = card.open

    def open_for_two_seconds(on_block):
        # The file device is not paced, and would outrun any reader.
        blocks = iter(range(100))
        return opening(lambda *block: next(blocks, None) is None or on_block(*block))

    card.open = open_for_two_seconds
    with gathering(Microphones(card, {1: "main"}, timecode_channel=2)) as gathered:
        until(lambda: len(gathered.frames("timecode")) >= 40)
    print(gathered.array("timecode")[39].tolist(), gathered.array("timecode", "user_bits")[0])


def test_libltcs_timecode_is_read_through_real_portaudio_on_a_chosen_host_api(alsa_home):
    ltc, _ = libltc.encode(RATES["25"], Label(9, 59, 59, 0), 60, user_bits=77)
    (alsa_home / "in.raw").write_bytes(np.column_stack([0 * ltc, 20_000 * ltc]).astype("<i2"))
    code = "import tests.agents.test_audio_agent as t; t.read_timecode_from_portaudio()"
    settings = os.environ | {"HOME": str(alsa_home), "PYTHONPATH": "ops"}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=settings, text=True)
    assert said == "[10, 0, 0, 14] 77\n"
    result = deixis("agent", "audio", "--list", "--host-api", "WASAPI", HOME=str(alsa_home))
    assert "must name one of these: ALSA" in result.stderr
