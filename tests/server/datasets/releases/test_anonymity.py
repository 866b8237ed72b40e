"""Names and dates were planted wherever a lab can type one. See tests/support/studies.py."""

import io
import socket
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from PIL import Image

from deixis.errors import ConflictError
from deixis.ltc.decoder import LtcDecoder
from deixis.streams import StreamDescription
from deixis_server.datasets.releases import snapshots
from deixis_server.datasets.releases.anonymous_names import AnonymousNames, body_parts
from deixis_server.session import personal_ranges
from deixis_server.session.model import Sessions
from deixis_server.session.samples.recording import Recordings
from deixis_server.session.transcript import transcript
from deixis_server.storage import consents
from tests.support.processes import stream_of
from tests.support.searching import found_in, wav_chunks
from tests.support.studies import PEOPLE, PLANTED, RATE_HZ, USER_BITS, Files, freeze

pytestmark = pytest.mark.timeout(600)


def test_nothing_that_was_planted_is_in_any_file(published):
    hub, study = published.hub, published.study
    session = hub.get(f"/sessions/{study.ids[0]}")
    ids = [*study.ids, study.database.id, *(each["id"] for each in session["streams"])]
    hosts = [name for name in [socket.gethostname()] if len(name) > 7]
    today = datetime.now(UTC).date().isoformat()
    build = hub.get("/releases/étude-v1")["id"]
    zipped = hub.http.get(f"/builds/{build}/file").content
    assert found_in(zipped, [*PLANTED, *ids, build, today, "étude", *hosts]) == {}

    # The same search finds them in what the researcher's own export gives.
    own = hub.http.get(f"/sessions/{study.ids[0]}/export.zip").content
    elsewhere = {"xanthe", "wilhelmina", "vladimir"}
    assert set(found_in(own, PLANTED)) == set(PLANTED) - elsewhere


def test_the_user_bits_that_the_hub_recorded_are_on_no_released_channel(published):
    def user_bits(wav):
        sound, rate_hz = soundfile.read(io.BytesIO(wav), dtype="float32")
        return {frame.user_bits for each in sound.T for frame in LtcDecoder(rate_hz).feed(each)}

    hub, tour = published.hub, published.study.ids[0]
    stream = stream_of(hub.get(f"/sessions/{tour}"), "audio")
    recorded = hub.http.get(f"/sessions/{tour}/streams/{stream['id']}.wav").content
    assert user_bits(recorded) == {USER_BITS}
    assert not user_bits((published.folder / "recordings/recording001/audio.wav").read_bytes())


def test_no_stream_has_a_clock_or_a_count_of_its_own(published):
    files = Files.served(published.hub, "étude-v1")
    tables = {
        name: pq.read_table(pa.BufferReader(content))
        for name, content in files.items()
        if name.startswith("recordings/recording001") and name.endswith(".parquet")
    }
    assert len(tables) == 14
    for name, table in tables.items():
        endings = {column.rpartition(".")[2] for column in table.column_names}
        assert not endings & {"frame", "host_ns", "device_ns", "timecode", "engine_frame"}, name
        assert 0 <= min(table["time_ns"].to_pylist()) < max(table["time_ns"].to_pylist()) < 7e9
        described = StreamDescription.model_validate_json(table.schema.metadata[b"deixis"])
        assert described.kind not in ("timecode", "frame_info", "models")
    assert wav_chunks(files["recordings/recording001/audio.wav"]) == ["fmt ", "data"]
    for name in (each for each in files if each.endswith(".png")):
        with Image.open(io.BytesIO(files[name])) as picture:
            assert set(picture.info) <= {"dpi"}


def test_a_personal_word_is_silent_on_every_microphone_and_masked_in_all_text(published):
    files = Files.served(published.hub, "étude-v1")
    said = files.json("utterances.json")[2]
    assert said["text"] == "[personal]  pillow 😀 matches those things there"
    assert said["topic"] == "[personal] and her things"
    word = said["words"][0]
    assert word["word"] == "[personal]"

    sound, rate_hz = soundfile.read(io.BytesIO(files["recordings/recording001/audio.wav"]))
    assert sound.shape == (round(6.6 * RATE_HZ), 2)
    time_s = np.arange(len(sound)) / rate_hz
    assert not sound[(word["start"] <= time_s) & (time_s <= word["end"])].any()
    # The card ran 300 ppm fast, which unmended would turn the tone most of a cycle by the end.
    heard = sound[(time_s < word["start"] - 0.06) | (word["end"] + 0.06 < time_s)]
    kept_s = time_s[(time_s < word["start"] - 0.06) | (word["end"] + 0.06 < time_s)]
    tone = np.exp(2j * np.pi * 440 * kept_s)
    assert 2 * np.abs(tone @ heard) / len(heard) == pytest.approx([0.1, 0.1], rel=0.02)

    face = pq.read_table(pa.BufferReader(files["recordings/recording001/face-main.parquet"]))
    face_s = face["time_ns"].to_numpy() / 1e9
    assert not ((word["start"] <= face_s) & (face_s <= word["end"])).any()
    assert len(face_s) > 6 * 90


def test_one_who_withholds_audio_keeps_all_of_a_sessions_out(study, tmp_path):
    study.consent(PEOPLE[1], audio=False)
    files = freeze(study, tmp_path / "v", sessions=[study.ids[1], "last"], streams=True)
    assert [each["audio"] for each in files.json("release.json")["recordings"]] == [
        "withheld",
        "included",
    ]
    assert [name for name in files if ".wav" in name] == ["recordings/recording002/audio.wav"]
    assert "recordings/recording001/skeleton-main.parquet" in files


def test_a_speaker_with_no_role_must_consent_too(study, tmp_path):
    with study.database.write() as tx:
        consents.remove(tx, "Svetlana")
    with pytest.raises(
        ConflictError, match="No consent recorded: 'Svetlana' in 'Zelda 2031-07-19'"
    ):
        freeze(study, tmp_path / "v")
    # Where she says nothing, only her microphone is left out.
    files = freeze(study, tmp_path / "w", sessions=["last"], streams=True)
    assert soundfile.info(io.BytesIO(files["recordings/recording001/audio.wav"])).channels == 1

    study.consent("Svetlana", audio=False)
    opener = Sessions(study.database, tmp_path)
    assert not snapshots.take(opener, study.ids[0]).has_audio_consent
    # There she has a microphone, and no word in the transcript.
    assert not snapshots.take(opener, study.ids[1]).has_audio_consent
    study.consent("Svetlana", release=False)
    with pytest.raises(ConflictError, match="refused: 'Svetlana' in 'Zelda 2031-07-19' take 1 and"):
        freeze(study, tmp_path / "v")


def test_no_body_goes_out_that_is_nobodys(published):
    """Two skeletons are nobody's. In the last take, the interlocutor has no pseudonym either."""
    files = Files.served(published.hub, "étude-v1")

    def bodies(recording):
        streams = files.json(f"recordings/{recording}/recording.json")["streams"]
        names = (each["description"]["name"] for each in streams)
        return {name for name in names if name.startswith(("skeleton", "marker", "pointing"))}

    assert {name.split("-")[1] for name in bodies("recording001")} == {"main", "interlocutor"}
    assert {name.split("-")[1] for name in bodies("recording004")} == {"main"}
    seen = {
        (each["recording_id"], person["object_id"].partition(":")[0])
        for each in files.json("annotations.json").values()
        for person in each["visible_people"]
    }
    assert {who for _, who in seen} == {"main", "interlocutor"}
    assert ("recording004", "interlocutor") not in seen
    assert "set its wearer" in published.said


def silent_words(files, segments):
    sound, rate_hz = soundfile.read(io.BytesIO(files["recordings/recording001/audio.wav"]))
    return [
        word.word
        for each in segments
        for word in each.words
        if not sound[round(word.start * rate_hz) : round(word.end * rate_hz)].any()
    ]


def test_untagged_names_repeats_and_unknown_speakers_are_in_neither_text_nor_sound(study, tmp_path):
    tour, second = study.ids[:2]
    study.correct(tour, 0, "Did Maarika see Java here")
    study.correct(tour, 3, "ask brunhilde about it")
    study.correct(tour, 4, "Mind the step", speaker="unknown")
    study.correct(tour, 5, "And Ebenezer's wall")  # As the recogniser heard it.
    study.correct(second, 0, "Hope is here")
    study.correct(tour, 1, "it was by hope")
    study.work()
    study.consent("unknown")
    study.tag(second, 0.25, 0.35)
    personal_ranges.judge_name(study.database, tour, "JAVA", is_personal=False)
    files = freeze(study, tmp_path / "v", sessions=study.ids[:2], streams=True)
    assert [each["text"] for each in files.json("utterances.json")] == [
        "Did [personal] see Java here",
        "it was by [personal]",
        "[personal]  pillow 😀 matches those things there",
        "ask [personal] about it",
        "[personal] is here",
    ]
    assert silent_words(files, transcript(Recordings(study.database).open(tour)).segments) == [
        *("Maarika", "hope", "Brunhilde's", "brunhilde", "Mind", "the", "step", "Ebenezer's")
    ]
    assert found_in(files.zipped, ["maarika", "brunhilde", "ebenezer", "the step"]) == {}
    assert files.json("release.json")["left_out"]["utterances of unknown speakers"] == 1


@pytest.mark.parametrize(
    ("typed", "released"),
    [
        ("Anna_LFArm", "LFArm"),
        ("Anna Berg:RHand", "RHand"),
        ("Old name_2024_Chest", "Chest"),
        ("Anna_hand_l", "hand_l"),
        ("LFHD", "LFHD"),
        ("Marker 12", "Marker 12"),
        ("AnnaHead", "bone#1"),
        ("Head0719", "bone#1"),
        ("Ulf", "bone#1"),
        ("Curt_LHand", "LHand"),
        ("Head_19_07_31", "bone#1"),
        ("C7", "C7"),
        ("l" * 199 + "!", "bone#1"),
    ],
)
def test_a_bone_keeps_only_a_name_that_is_anatomy(typed, released):
    assert body_parts((typed,), "Anna", "bone") == (released,)


def test_folders_of_models_and_the_labs_own_names_are_replaced():
    names = AnonymousNames()
    typed = ("openai/whisper-small", "/home/a b/m", "C:\\Users\\Anna\\m", "~/m", "models/anna/m")
    assert [names.author("model", each).names[0] for each in typed] == [typed[0], *"mmmm"]
    both = names.author("annotator", "Label Studio user 9, Label Studio user 2")
    assert both.names == ("annotator001", "annotator002")
    assert names.author("annotator", "Label Studio user 2").names == ("annotator002",)
    rooms = ("floorplan 209", "FloorPlan209_physics", "Anna's", "FloorPlan20310719")
    assert list(map(names.room, rooms)) == ["FloorPlan209", "FloorPlan209", "room001", "room002"]
    assert [names.scenario("inspection"), names.scenario("Anna")] == ["Inspection", "scenario001"]
