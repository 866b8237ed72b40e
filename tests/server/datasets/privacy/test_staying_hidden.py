"""A tag or a refusal holds, whatever happens to the session afterwards."""

from contextlib import closing

import numpy as np
import pytest
import soundfile

from deixis_server.annotation.label_studio import reference_answers, transcript_revisions
from deixis_server.annotation.label_studio.transcript_payload import Payloads
from deixis_server.datasets.imports.restore import restore
from deixis_server.datasets.privacy import erasure, participants
from deixis_server.datasets.privacy.participants import Permission
from deixis_server.formats.session_zip.writer import archive
from deixis_server.session import personal_ranges
from deixis_server.session.model import Session
from deixis_server.session.samples.recording import Recordings
from deixis_server.storage import reference_tasks, tasks
from deixis_server.storage.database import Database
from tests.support.bench import Bench, Playback
from tests.support.lab_files import run_import
from tests.support.referring import RATE_HZ, Talk, span

TEXT = "Zebulon bought the sofa."


def personal(start, end):
    value = {"start": start, "end": end, "labels": ["personal"]}
    return {"id": "p", "from_name": "privacy", "type": "labels", "value": value}


def tagged_s(database, session_id):
    found = personal_ranges.listed(Recordings(database).open(session_id))
    return [(round(each.start, 1), round(each.end, 1)) for each in found]


def test_a_transcripts_tag_outlasts_a_later_annotation_and_an_invalid_one(sqlite):
    talk = Talk(sqlite, [TEXT], room=False)
    with sqlite.read() as tx:
        (task,) = tasks.of_session(tx, talk.session)
    result = Payloads(talk.bench.open(talk.session)).make(task, "")["predictions"][0]["result"]

    def submit(*results):
        made = [{"id": n, "completed_by": n, "result": each} for n, each in enumerate(results)]
        with sqlite.write() as tx:
            transcript_revisions.apply(tx, task, made, RATE_HZ, ["main"])
            state = tasks.of_session(tx, talk.session)[0].state
        return state, tagged_s(sqlite, talk.session)

    for _ in range(2):
        assert submit([*result, personal(1, 2), personal(3, 3)]) == ("invalid", [(1, 2)])
    assert submit([*result, personal(1, 2)], result) == ("corrected", [(1, 2)])
    assert submit(result) == ("corrected", [])


@pytest.mark.parametrize("skipped", [False, True])
def test_a_name_in_an_answer_that_does_not_count_hides_its_utterance(sqlite, aligner, skipped):
    talk = Talk(sqlite, [TEXT], aligner)
    talk.correct(0)
    talk.work()
    result = [*span(TEXT, "the sofa", "full"), personal(0, 7)]
    with sqlite.write() as tx:
        (task,) = reference_tasks.of_session(tx, talk.session)
        made = {"id": 1, "completed_by": 1, "result": result, "was_cancelled": skipped}
        reference_answers.apply(tx, task, [made])
    assert talk.tasks()[0].state == ("skipped" if skipped else "invalid")
    assert tagged_s(sqlite, talk.session) == [(0.5, 3)]


def test_a_range_goes_along_with_a_file_that_is_moved(sqlite, tmp_path):
    for name, length_s in (("room", 6), ("voice", 2)):
        soundfile.write(tmp_path / f"{name}.wav", np.zeros(RATE_HZ * length_s), RATE_HZ)
    session = run_import(sqlite, tmp_path / "room.wav", speakers=[None]).session_id
    run_import(sqlite, tmp_path / "voice.wav", session_id=session, at="1", speakers=["main"])
    for start, end in ((1.2, 1.6), (5.5, 5.8)):
        personal_ranges.add(
            Recordings(sqlite).open(session), personal_ranges.TimeRange(start=start, end=end)
        )
    run_import(sqlite, tmp_path / "voice.wav", session_id=session, at="3", speakers=["main"])
    assert tagged_s(sqlite, session) == [(1.2, 1.6), (3.2, 3.6), (5.5, 5.8)]


def take_of_p1(database, wearer):
    bench = Bench(database)
    bench.add_agent(device=Playback(np.zeros((RATE_HZ * 9, 1), np.float32), RATE_HZ, (wearer,)))
    session_id = bench.start(participants=[{"pseudonym": "P1", "role": "main"}])
    bench.run(1)
    return bench.finish(session_id)


def test_a_zip_brings_a_guests_refusal_and_no_consent_for_a_namesake(sqlite, tmp_path):
    recording = take_of_p1(sqlite, "guest")
    participants.record_consent(sqlite, "guest", refusal := Permission(release=False, audio=False))
    participants.record_consent(sqlite, "P1", Permission(release=True, audio=True))
    assert [each.id for each in erasure.preview(sqlite, "guest").sessions] == [recording.session.id]
    (zipped := tmp_path / "session.zip").write_bytes(
        b"".join(archive(Session(recording), tmp_path))
    )
    with closing(Database(f"sqlite:///{tmp_path}/away.sqlite")) as away:
        take_of_p1(away, "main")
        assert "P1 may be somebody else" in restore(away, zipped, lambda *_: None)["notes"][-1]
        assert {p.pseudonym: p.consent for p in participants.listed(away)} == {
            "P1": None,
            "guest": refusal,
        }
