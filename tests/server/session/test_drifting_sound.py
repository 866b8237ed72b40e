"""Sound keeps the time of the files beside it, and the samples as recorded are not lost."""

import io
import zipfile
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from deixis_server.datasets.imports.restore import restore
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings, concatenate
from deixis_server.storage import transcripts
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.bench import Bench
from tests.support.lab import Card
from tests.support.moving import Take

RATE_HZ, CLICK_S = 16_000, 39.5


def test_a_drifting_cards_wav_keeps_the_sessions_time(sqlite, tmp_path, start_hub):
    card = (bench := Bench(sqlite)).add_agent("audio", Card(ppm=450)).device
    take = Take(bench)
    card.sound = lambda time_s: 0.5 * np.exp(-(((time_s - take.zero_s - CLICK_S) / 3e-4) ** 2))
    (stream,) = (recording := take.finish(40).scene.recording).timeline.streams
    stored = concatenate(stream, recording.read(stream))
    values = stored.per_row["values"]
    frame = int(stored.per_sample["frame"][values[:, 0].argmax()])
    said = Revision(frame, frame + 800, "speech", "main", "click", "model", "m")
    with sqlite.write() as tx:
        source = AudioSource(take.id, stream.id, stream.clock_segments[0].run, 0)
        transcripts.add_utterance(tx, StoredUtterance("c", source, "r", (said,)))
    (path := tmp_path / "a.zip").write_bytes(b"".join(archive(Session(recording), tmp_path)))
    with zipfile.ZipFile(path) as zipped:
        timed, raw = (zipped.read(name) for name in zipped.namelist() if name.endswith(".wav"))
        (table,) = [zipped.read(name) for name in zipped.namelist() if name.endswith(".parquet")]

    sound, raw_sound = (soundfile.read(io.BytesIO(each), dtype="int16")[0] for each in (timed, raw))
    assert (click := sound[:, 0].argmax()) / RATE_HZ == pytest.approx(CLICK_S, abs=2e-4)
    assert sound[click, 0] == pytest.approx(2**14, rel=0.02)
    assert (len(sound), len(timed)) == (40 * RATE_HZ, 44 + sound.nbytes)
    assert np.array_equal(raw_sound, values)
    assert (late := raw_sound[:, 0].argmax()) / RATE_HZ == pytest.approx(CLICK_S + 0.018, abs=1e-3)
    index = pq.read_table(io.BytesIO(table)).to_pandas()
    assert np.interp(frame, index.frame, index.wav_sample) == pytest.approx(click, abs=2)
    assert np.interp(frame, index.frame, index.raw_wav_sample) == late
    assert Session(recording).transcript.segments[0].wav_samples[0] == pytest.approx(click, abs=2)

    http, route = start_hub(sqlite.url).http, f"/sessions/{take.id}/streams/{stream.id}.wav"
    assert (http.get(route).content, http.get(f"{route}?raw=true").content) == (timed, raw)

    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        restore(away, path, lambda share, detail="": None)
        (stream,) = (back := Recordings(away).open(take.id)).timeline.streams
        assert np.array_equal(concatenate(stream, back.read(stream)).per_row["values"], values)
