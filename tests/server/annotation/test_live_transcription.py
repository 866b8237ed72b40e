"""Transcription while the session is recording."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest

from deixis_server.annotation.label_studio.transcript_planning import plan_tasks
from deixis_server.annotation.speech import segmentation
from deixis_server.jobs.live_transcription import ROUND_S, LiveTranscription
from deixis_server.scenes.object_names import ObjectNames
from deixis_server.session.model import Session
from deixis_server.storage import tasks, transcripts
from tests.support import speech
from tests.support.bench import Bench, Playback
from tests.support.speech import RATE_HZ, Scribe
from tests.tiers import long, postgres_first

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]

ROLES = ("main", "interlocutor")
# Who speaks, and from when to when. Rounds at 20 and 40 s end in the midst of a turn.
TURNS = [(0, 2.3, 8.7), (1, 13.2, 21.0), (0, 25.3, 27.0), (1, 35.3, 38.9), (0, 43.3, 44.4)]


@pytest.fixture(autouse=True)
def _room_with_a_sofa(monkeypatch):
    monkeypatch.setattr(Session, "object_names", ObjectNames({}, ["sofa"]))


class Take:
    def __init__(self, bench, cards=1):
        one, other = "acoustic_corpus.wav", "cold_corpus.wav"
        voices = [
            speech.voice(
                48, (one, 0.8, 7.8, 2), ("mary.wav", 0, 1.8, 25), ("mary.wav", 0, 1.8, 43)
            ),
            speech.voice(48, (other, 1, 9.3, 13), (other, 13.2, 17.4, 35)),
        ]
        tracks = np.split(speech.lapels(voices, -15, (0, 12)), cards, axis=1)
        for number, track in enumerate(tracks):
            roles = ROLES[number : number + track.shape[1]]
            bench.add_agent(f"card{number}", Playback(track, RATE_HZ, roles))
        self.bench, self.scribe = bench, Scribe()
        self.live = self.new_live(self.scribe)
        self.live.step()
        self.session = bench.start()

    def new_live(self, scribe):
        def clock_s():
            return self.bench.true_ns / 1e9

        return LiveTranscription(self.bench.sessions(), scribe, clock_s)

    def record(self, seconds):
        for _ in range(seconds):
            self.live.step()
            self.bench.run(1, steps_per_commit=10)

    def stop_and_finish(self):
        recording, scribe = self.bench.finish(self.session), Scribe()
        segmentation.find_utterances(recording, scribe, lambda *_: None)
        while segmentation.recognise_next(recording, scribe, lambda *_: None):
            pass
        with self.bench.database.write() as tx:
            plan_tasks(tx, recording)
        return scribe.chunks_heard

    def chunks(self):
        with self.bench.database.read() as tx:
            found = transcripts.of_session(tx, self.session)
        return sorted(found, key=lambda chunk: chunk.current.start_frame)

    def assert_each_turn_is_one_whole_chunk(self, count):
        for chunk, (speaker, start_s, end_s) in zip(self.chunks(), TURNS[:count], strict=True):
            assert (chunk.current.speaker, len(chunk.revisions)) == (ROLES[speaker], 2)
            assert chunk.current.start_frame / RATE_HZ == pytest.approx(start_s - 0.4, abs=0.6)
            assert chunk.current.end_frame / RATE_HZ == pytest.approx(end_s + 0.4, abs=0.6)
        with self.bench.database.read() as tx:
            planned = tasks.of_session(tx, self.session)
        assert {chunk.task_id for chunk in self.chunks()} <= {task.id for task in planned}
        for role in ROLES:
            own = [task for task in planned if task.speaker == role]
            assert all(a.end_frame <= b.start_frame for a, b in pairwise(own))


def test_finished_turns_get_tasks_and_the_job_after_stop_does_the_rest(sqlite):
    take = Take(Bench(sqlite))
    take.record(ROUND_S)
    assert take.chunks() == []
    take.record(1)
    take.assert_each_turn_is_one_whole_chunk(1)
    take.record(ROUND_S + 6)
    take.assert_each_turn_is_one_whole_chunk(3)
    assert {chunk.current.text for chunk in take.chunks()} == {"the sofa"}
    assert (take.scribe.chunks_heard, take.stop_and_finish()) == (3, 2)
    take.assert_each_turn_is_one_whole_chunk(5)


@pytest.mark.parametrize(
    ("during", "rival", "database_url"),
    [
        ("find_speech", "job", "postgres"),
        ("recognise", "job", "sqlite"),
        ("find_speech", "live", "postgres"),
        long("find_speech", "job", "sqlite"),
        long("recognise", "job", "postgres"),
        long("find_speech", "live", "sqlite"),
    ],
    indirect=["database_url"],
)
def test_nothing_is_doubled_or_lost_if_another_overtakes_a_round(bench, during, rival):
    take = Take(bench)
    bench.run(30, steps_per_commit=10)
    proper = getattr(take.scribe, during)

    def overtaken(*arguments):
        setattr(take.scribe, during, proper)
        bench.run(17, steps_per_commit=10)
        take.stop_and_finish() if rival == "job" else take.new_live(Scribe()).step()
        return proper(*arguments)

    setattr(take.scribe, during, overtaken)
    take.live.step()
    if rival == "live":
        take.stop_and_finish()
    take.assert_each_turn_is_one_whole_chunk(5)


def test_it_waits_for_a_microphone_that_is_cut_off(sqlite):
    take = Take(Bench(sqlite), cards=2)
    take.record(12)
    take.bench.agents[1].cut_off()
    take.record(29)
    take.assert_each_turn_is_one_whole_chunk(0)
    take.bench.agents[1].reachable = True
    take.record(ROUND_S)
    take.assert_each_turn_is_one_whole_chunk(5)


@postgres_first
def test_capture_loses_no_frame_while_rounds_run_beside_it(bench):
    bench.add_agent()
    take = Take(bench)
    with ThreadPoolExecutor(1) as pool:
        rounds = []
        for _ in range(47):
            rounds.append(pool.submit(take.live.step))
            bench.run(1)
        for each in rounds:
            each.result()
    assert take.scribe.chunks_heard > 0
    take.stop_and_finish()
    assert bench.values(take.session) == list(range(4700))
    # The bench presses Start 5 ms before its first sample.
    assert bench.gaps(take.session, "card0/microphones") == [(0, 0, "not_started")]
    take.assert_each_turn_is_one_whole_chunk(5)
