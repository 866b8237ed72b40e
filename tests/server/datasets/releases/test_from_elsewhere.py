"""Sessions that this hub did not record: a lab's old files, and another hub's zip."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from deixis.models import Participant
from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Sessions
from deixis_server.storage import sessions, speech_jobs
from tests.support.lab_files import run_import
from tests.support.searching import found_in
from tests.support.shared_data import real
from tests.support.studies import DATE, PEOPLE, PLANTED, Labels, freeze

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def release_of(sqlite, tmp_path):
    """Imports files under planted names, and releases all of the session that they make."""

    def release(*sources, **options):
        paths = [tmp_path / f"Zelda {DATE}{each.suffix}" for each in sources]
        for path, source in zip(paths, sources, strict=True):
            path.write_bytes(source.read_bytes())
        session_id, labels = run_import(sqlite, *paths, **options).session_id, Labels(sqlite)
        labels.amend(session_id, participants=(Participant(pseudonym=PEOPLE[0], role="main"),))
        labels.consent(PEOPLE[0])
        with sqlite.write() as tx:
            speech_jobs.queue(tx, session_id, sessions.get(tx, session_id).revision)
            speech_jobs.finish(tx, session_id)
        labels.work()
        files = freeze(labels, tmp_path / "v", streams=True, unverified=True)
        assert found_in(files.zipped, PLANTED) == {}
        return files

    return release


def test_a_corrected_transcript_goes_out_with_its_audio_and_is_credited_to_its_file(release_of):
    wav = real("speech/bobby.wav")
    files = release_of(wav, real("speech/bobby.TextGrid"), corrected=True)
    (said,) = files.json("utterances.json")
    assert (said["text"], said["participant"]) == ("[personal] RIPPED THE LEDGER", "person001")
    assert said["words"][0]["start"] == pytest.approx(0.0647, abs=1e-4)
    assert [said["text_by"], said["words_by"]] == [
        {"kind": "annotator", "names": ["imported TextGrid file, corrected elsewhere"]},
        {"kind": "import", "names": ["imported TextGrid file"]},
    ]
    released = io.BytesIO(files["recordings/recording001/audio.wav"])
    (sound, rate_hz), name = soundfile.read(released), said["words"][0]
    assert not sound[round(name["start"] * rate_hz) : round(name["end"] * rate_hz)].any()
    rest = slice(round((name["end"] + 0.06) * rate_hz), None)
    assert (sound[rest] == soundfile.read(wav)[0][rest]).all()


def test_a_transcript_that_came_alone_has_no_audio(release_of):
    files = release_of(real("speech/bobby.TextGrid"))
    assert files.json("release.json")["recordings"][0]["audio"] == "not included"
    assert [name for name in files if name.endswith(".wav")] == []
    assert files.json("utterances.json")[0]["text_by"]["kind"] == "import"


def test_audio_in_floats_keeps_its_level_and_gets_no_date(release_of, tmp_path):
    """libsndfile would put the time into a PEAK chunk."""
    soundfile.write(loud := tmp_path / "loud.wav", [2.5] * 16_000, 16_000, "FLOAT")
    content = release_of(loud, speakers=["main"])["recordings/recording001/audio.wav"]
    assert b"PEAK" in loud.read_bytes()
    assert b"PEAK" not in content
    assert soundfile.read(io.BytesIO(content))[0] == pytest.approx(2.5)


def test_a_recorders_dated_timecode_stays_out(release_of):
    files = release_of(real("ltc/f6_mic_24bit.wav"))
    assert [name for name in files if "recording001" in name] == [
        "recordings/recording001/recording.json"
    ]
    assert found_in(files.zipped, ["201106", "2020-11", "17:09", "zoom"]) == {}


def test_motives_export_keeps_its_frames_and_loses_its_date(release_of):
    files = release_of(real("optitrack-exports/sample_optitrack_take.csv"))
    body = pq.read_table(pa.BufferReader(files["recordings/recording001/rigid_body.parquet"]))
    assert body["time_ns"].to_pylist() == pytest.approx([n * 1e9 / 120 for n in range(250)], abs=1)
    assert found_in(files.zipped, ["2016-01", "03.49.50"]) == {}


def test_a_restored_session_gives_the_release_that_it_gives_at_home(study, sqlite, tmp_path):
    """With its consent and personal tags, and no worker."""
    zipped = tmp_path / "session.zip"
    zipped.write_bytes(
        b"".join(archive(Sessions(study.database, tmp_path).open(study.ids[0]), tmp_path))
    )
    restore(sqlite, zipped, lambda *_: None)
    home = freeze(study, tmp_path / "home", sessions=study.ids[:1], streams=True)
    away = freeze(Labels(sqlite), tmp_path / "away", streams=True)
    assert [name for name in home if home[name] != away[name]] == []
    assert away.sha256 == home.sha256


def test_a_speaker_who_is_called_by_their_pseudonym_is_that_participant(release_of):
    files = release_of(real("elan/test.eaf"), corrected=True, labels={"P001": PEOPLE[0]})
    said = {(each["speaker"], each["participant"]) for each in files.json("utterances.json")}
    assert ("main", "person001") in said
