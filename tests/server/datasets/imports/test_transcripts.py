"""Imported transcripts in a session: their times, their credit, and what becomes of them."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from deixis.clocks import SECOND_NS
from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_server.annotation.label_studio import links, transcript_planning, transcript_revisions
from deixis_server.annotation.label_studio.client import LabelStudio
from deixis_server.annotation.label_studio.transcript_payload import Payloads, speakers
from deixis_server.annotation.references.agreement import tally_words
from deixis_server.annotation.speech import segmentation
from deixis_server.annotation.speech.missing_times import fill
from deixis_server.datasets.imports.transcripts.store import store_transcript
from deixis_server.formats.transcripts.models import Options
from deixis_server.formats.transcripts.reader import read_transcript
from deixis_server.jobs.label_studio_sync import LabelStudioSync
from deixis_server.jobs.references import Referencing
from deixis_server.session.model import Session
from deixis_server.session.references import references
from deixis_server.session.transcript import transcript
from deixis_server.settings import Settings
from deixis_server.storage import reference_jobs, reference_tasks, services, task_removals, tasks
from deixis_server.storage import transcripts as stored
from tests.support.annotating import Annotator
from tests.support.processes import until
from tests.support.shared_data import real
from tests.support.transcript_files import BOTH, RATE_HZ, praat_grid, record, whisperx_file

A_FRAME_S = 1.01 / RATE_HZ


def take(recording, path, offset_s=0, **chosen):
    options = Options(**chosen)
    read = read_transcript(path, options)
    return store_transcript(recording, read, options, round(offset_s * SECOND_NS))


def segments(recording):
    return transcript(recording).segments


def timed(*expected):
    return [
        (pytest.approx(start, abs=A_FRAME_S), pytest.approx(end, abs=A_FRAME_S), text)
        for start, end, text in expected
    ]


def times(recording):
    return [(each.start, each.end, each.text) for each in segments(recording)]


def word_times(recording):
    return [(w.start, w.end, w.word) for each in segments(recording) for w in each.words]


def unsent(recording):
    with recording.database.read() as tx:
        return tasks.unsent(tx, 100)


def respell(result, **respelt):
    for value in (part["value"] for part in result if part["from_name"] == "text"):
        value["text"] = [" ".join(respelt.get(word, word) for word in value["text"][0].split())]
    return result


def submit(recording, task, deleting=None, **respelt):
    """An annotator takes the task as it is filled in, but for some words or one region."""
    result = respell(Payloads(recording).make(task, "")["predictions"][0]["result"], **respelt)
    gone = [part["id"] for part in result if part["value"].get("text") == [deleting]]
    result = [part for part in result if part["id"] not in gone]
    annotation = {"id": 1, "completed_by": 7, "result": result}
    with recording.database.write() as tx:
        transcript_revisions.apply(tx, task, [annotation], RATE_HZ, speakers(recording))


class EvenAligner:
    """Stands in for the model, and keeps what it was asked."""

    def __init__(self):
        self.asked = []

    def align(self, sound, text):
        self.asked.append(text)
        tokens = text.split()
        edges = fill([None] * len(tokens), [1] * len(tokens), len(sound) / 16_000)
        words = [
            SimpleNamespace(word=word, start_s=start, end_s=end, estimated=False)
            for word, (start, end) in zip(tokens, edges, strict=True)
        ]
        return SimpleNamespace(words=words, problem="")


def propose(recording):
    referencing = Referencing(recording.database, Settings(twice_share=0))
    referencing._aligner = EvenAligner()
    with recording.database.write() as tx:
        reference_jobs.JOBS.queue(tx, recording.session.id, recording.session.revision)
    for step in referencing.steps.values():
        step(Session(recording), lambda tx, progress: None)
    return referencing._aligner.asked


def test_a_real_eaf_finds_its_microphone_by_pseudonym(sqlite):
    recording = record(sqlite, BOTH, participants=[{"pseudonym": "p001", "role": "interlocutor"}])
    summary = take(recording, real("elan/test.eaf"))
    assert "P001 is interlocutor in this session." in summary["notes"]
    assert {(each.speaker, each.channel) for each in segments(recording)} == {("interlocutor", 1)}


def test_with_two_microphones_the_user_must_say_whose_the_speech_is(sqlite):
    recording, path = record(sqlite, BOTH), real("whisperx/aligned_transcript.json")
    with pytest.raises(BadInputError, match=r"holds 'michael', 'sickmichael'.*'michael=main'"):
        take(recording, real("textgrid/short_format.TextGrid"))
    with pytest.raises(BadInputError, match="--speaker 'unknown=main'"):
        take(recording, path)
    take(recording, path, speakers={"unknown": "main"})
    (each,) = segments(recording)
    assert (each.author_kind, each.author) == ("model", "imported WhisperX file")
    assert not each.corrected


LAMP = {
    "utterances": [(1, 3, "look at the lamp"), (12, 14, "and the red sofa")],
    "words": [(1, 1.1, "look"), (1.1, 1.2, "at"), (1.2, 1.4, "the"), (1.4, 3, "lamp")],
}


def test_imported_chunks_go_on_to_annotators_and_references_with_their_word_times(
    database, tmp_path
):
    recording = record(database)
    take(recording, praat_grid(tmp_path, LAMP))
    first = segments(recording)[0]
    assert (first.author_kind, first.corrected, first.asr_text) == ("import", False, None)
    assert first.author == first.words_by == "imported TextGrid file"

    for task in unsent(recording):
        submit(recording, task)
    assert propose(recording) == ["and the red sofa"]

    assert word_times(recording)[:4] == timed(*LAMP["words"])
    assert [each.words_by for each in segments(recording)] == [
        first.author,
        Settings().aligner_model,
    ]
    found = [r for each in references(recording).utterances for r in each.references]
    assert [(r.start, r.end, r.phrase) for r in found] == timed(
        (1.2, 3, "the lamp"), (12.5, 14, "the red sofa")
    )
    with database.read() as tx:
        assert len(reference_tasks.of_session(tx, recording.session.id)) == 2
        assert not tally_words(stored.of_session(tx, recording.session.id))


def test_a_deleted_annotation_brings_back_the_files_text(sqlite, tmp_path):
    take(recording := record(sqlite), praat_grid(tmp_path, LAMP))
    task = unsent(recording)[0]
    submit(recording, task, lamp="couch")
    with sqlite.write() as tx:
        transcript_revisions.apply(tx, task, [], RATE_HZ, speakers(recording))
    texts = [each.text for each in segments(recording)[0].revisions]
    assert texts == ["look at the lamp", "look at the couch", "look at the lamp"]


def test_a_corrected_file_goes_straight_to_references(sqlite, tmp_path):
    take(recording := record(sqlite), praat_grid(tmp_path, LAMP), corrected=True)
    with sqlite.write() as tx:
        transcript_planning.plan_tasks(tx, recording)
    propose(recording)
    assert {(each.corrected, each.author) for each in segments(recording)} == {
        (True, "imported TextGrid file, corrected elsewhere")
    }
    assert unsent(recording) == []
    with sqlite.read() as tx:
        assert len(reference_tasks.of_session(tx, recording.session.id)) == 2


def test_whisper_is_left_only_what_the_file_does_not_cover(sqlite, tmp_path):
    recording = record(sqlite, BOTH)
    take(recording, praat_grid(tmp_path, {"main": [(1, 3, "the lamp")]}, end_s=9), offset_s=2)
    all_speech = SimpleNamespace(find_speech=lambda sound: [(0, len(sound) / 16_000)])
    segmentation.find_utterances(recording, all_speech, lambda tx, progress: None)
    found = [(s.speaker, round(s.start, 2), round(s.end, 2), s.text) for s in segments(recording)]
    assert sorted(found) == [
        ("interlocutor", 0, 20, ""),
        ("main", 0, 2, ""),
        ("main", 3, 5, "the lamp"),
        ("main", 12, 20, ""),
    ]
    with sqlite.read() as tx:
        assert len(segmentation.unrecognised(stored.of_session(tx, recording.session.id))) == 3


@pytest.mark.parametrize("corrected", [False, True])
def test_without_audio_words_are_estimated_and_nothing_is_sent(sqlite, tmp_path, corrected):
    recording = record(sqlite, name="silence")
    take(recording, praat_grid(tmp_path, LAMP), corrected=corrected)
    with sqlite.write() as tx:
        transcript_planning.plan_tasks(tx, recording)
    assert propose(recording) == []
    assert unsent(recording) == []
    with sqlite.read() as tx:
        assert reference_tasks.of_session(tx, recording.session.id) == []
    assert [[w.estimated for w in each.words] for each in segments(recording)] == [
        [False] * 4,
        [True] * 4,
    ]
    assert references(recording).utterances[1].references[0].estimated


def test_two_speakers_share_the_only_microphone_and_can_be_corrected(sqlite, tmp_path):
    path = whisperx_file(tmp_path, (1, 9, "A", [("so", 1, 9)]), (2, 3, "B", [("mm", 2, 3)]))
    take(recording := record(sqlite), path, speakers={"A": "main", "B": "interlocutor"})
    (task,) = unsent(recording)
    submit(recording, task)
    assert [(each.speaker, each.corrected) for each in segments(recording)] == [
        ("main", True),
        ("interlocutor", True),
    ]
    assert times(recording) == timed((1, 9, "so"), (2, 3, "mm"))


@pytest.mark.parametrize("replace", [False, True])
def test_importing_twice_changes_nothing_even_after_corrections(sqlite, tmp_path, replace):
    take(recording := record(sqlite), path := praat_grid(tmp_path, LAMP))
    submit(recording, unsent(recording)[0], lamp="couch")
    before = transcript(recording), unsent(recording)
    summary = take(recording, path, replace=replace)
    assert (summary["chunks"], summary["unchanged"]) == (0, 2)
    assert (transcript(recording), unsent(recording)) == before


def test_replacing_keeps_old_text_and_corrections(database, tmp_path):
    recording = record(database)
    old = [(1, 3, "the lamp"), (12, 14, "a sofa"), (15, 16, "um well")]
    take(recording, praat_grid(tmp_path, {"main": old}))
    corrected, waiting = unsent(recording)
    submit(recording, corrected, lamp="couch")
    new = [(1.1, 3, "the limp"), (12, 14.2, "a red sofa"), (18, 19, "that one")]
    path, before = praat_grid(tmp_path, {"main": new}), transcript(recording)

    with pytest.raises(ConflictError, match=r"\(3 utterances, 1 corrected\)\. Add --replace"):
        take(recording, path)
    assert transcript(recording) == before

    summary = take(recording, path, replace=True)
    assert [summary[key] for key in ("chunks", "replaced", "kept_corrected")] == [2, 2, 1]
    assert times(recording) == timed((1, 3, "the couch"), *new[1:])
    assert [each.text for each in segments(recording)[1].revisions] == ["a sofa", "a red sofa"]
    assert [each.text for each in transcript(recording).deleted] == ["um well"]
    with database.write() as tx:
        transcript_planning.plan_tasks(tx, recording)
        assert tasks.get(tx, waiting.id) is None
    (task,) = unsent(recording)
    assert Payloads(recording).make(task, "")["data"]["asr_text"] == "a red sofa that one"

    summary = take(recording, path, replace=True, corrected=True)
    assert "Of those, corrected by an annotator: 1." in summary["notes"]
    history = [each.text for each in segments(recording)[0].revisions]
    assert (history, unsent(recording)) == (["the lamp", "the couch", "the limp"], [])


def test_what_an_annotator_deleted_stays_deleted(sqlite, tmp_path):
    recording = record(sqlite)
    take(recording, praat_grid(tmp_path, {"main": [(1, 3, "a b"), (4, 5, "their voice")]}))
    submit(recording, unsent(recording)[0], deleting="their voice")
    other = [(4, 5.1, "the voice"), (15, 16, "that one")]

    # The first replaces the task that held the deletion.
    take(recording, praat_grid(tmp_path, {"main": [(1, 3, "a c")]}), replace=True, corrected=True)
    summary = take(recording, praat_grid(tmp_path, {"main": other}), replace=True)

    assert times(recording) == timed((1, 3, "a c"), other[1])
    assert (summary["kept_corrected"], summary["held_back"]) == (2, 1)


@pytest.mark.parametrize("corrected_end_s", [3, 9])
def test_a_chunk_that_spans_a_correction_neither_doubles_nor_loses_speech(
    sqlite, tmp_path, corrected_end_s
):
    recording = record(sqlite, length_s=25)
    old = [(0, corrected_end_s, "the lamp"), (17.5, 17.9, "a sofa")]
    take(recording, praat_grid(tmp_path, {"main": old}))
    submit(recording, unsent(recording)[0], lamp="couch")
    path = praat_grid(tmp_path, {"main": [(0, 17.9, "the limp a sofa"), (19, 20, "that one")]})
    summary = take(recording, path, replace=True)
    assert times(recording) == timed(
        (0, corrected_end_s, "the couch"), old[1], (19, 20, "that one")
    )
    assert "The file's utterances that overlap those, left out: 1." in summary["notes"][-1]


def test_a_correction_that_is_still_in_label_studio_is_fetched_first(
    sqlite, label_studio, tmp_path
):
    take(recording := record(sqlite), praat_grid(tmp_path, LAMP))
    links.publish_hub_url(sqlite, "http://127.0.0.1:1")
    access = label_studio.url, label_studio.token
    with (
        closing(LabelStudioSync(sqlite, Settings(poll_interval_s=3600), *access)) as worker,
        closing(LabelStudio(*access)) as remote,
        closing(Annotator(label_studio)) as annotator,
        ThreadPoolExecutor() as pool,
    ):

        def step():
            worker.step(lambda: True)
            with sqlite.write() as tx:
                services.report(tx, services.Service(name=services.LABEL_STUDIO, state="ready"))

        worker.step(lambda: True)
        project = remote.ensure_project(sqlite.id)
        task, _ = annotator.tasks(project)
        annotator.submit(task, respell(annotator.prefill(task)["result"], lamp="couch"))
        path = praat_grid(tmp_path, {"main": [(1, 3, "the limp"), (12, 14, "a red sofa")]})

        with pytest.raises(UnavailableError, match="corrections that the hub has not fetched"):
            take(recording, path, replace=True)
        with sqlite.read() as tx:
            assert task_removals.pending(tx) == []

        step()
        assert segments(recording)[0].text == "look at the lamp"
        importing = pool.submit(take, recording, path, replace=True)
        until(lambda: step() or importing.done(), timeout_s=200)
        step()

        assert importing.result()["kept_corrected"] == 1
        assert times(recording) == timed((1, 3, "look at the couch"), (12, 14, "a red sofa"))
        there = [each["data"]["asr_text"] for each in annotator.tasks(project)]
        assert there == ["look at the lamp", "a red sofa"]


def test_speech_outside_the_session_is_counted_or_refused(sqlite, tmp_path):
    recording, path = record(sqlite, length_s=5), praat_grid(tmp_path, LAMP)
    with pytest.raises(BadInputError, match="begins at 61 s, and none lies within the session's 5"):
        take(recording, path, offset_s=60)
    summary = take(recording, path, offset_s=-1.1)
    assert "Utterances outside the session, left out: 1." in summary["notes"]
    assert times(recording) == timed((0, 1.9, "look at the lamp"))
