"""Two takes of one rig in which much happens, and what annotators then did to the first.

No model takes part: words share their chunk evenly, and answers accept what was proposed.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from deixis.models import Participant
from deixis.scene import Arrangement
from deixis.streams import Column, StreamDescription
from deixis_server.annotation.label_studio import (
    reference_answers,
    reference_form,
    transcript_planning,
)
from deixis_server.jobs.references import Referencing
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.model import Session
from deixis_server.session.samples import audio
from deixis_server.settings import Settings
from deixis_server.storage import reference_jobs, reference_tasks, speech_jobs, tasks, transcripts
from deixis_server.storage.transcripts import AudioSource, RecognisedWord, Revision, StoredUtterance
from tests.support.bench import Bench, Playback
from tests.support.lab import Card, Generator, Headset, Midi, Mocap
from tests.support.staged import CUBE_GLB, CUBE_SHA256, Engine, Still, at, hall, hold

PEOPLE = (
    Participant(pseudonym="P1", role="main"),
    Participant(pseudonym="P2", role="interlocutor"),
)
TEXTS = ("I like the sofa", "the painting is néw", "that cube is old", "uh", "it is a pillow")


class Oddities:
    """Events with any bits for values, and state as JSON, of which one sample is not text."""

    EVENTS = StreamDescription(
        name="taps",
        kind="taps",
        timing="events",
        dtype="float32",
        shape=(2,),
        ragged=True,
        extras=[Column(name="finger", dtype="uint16")],
    )
    STATE = StreamDescription(
        name="mood", kind="mood", timing="state", dtype="uint8", ragged=True, units="json"
    )

    def __init__(self):
        self.due = [b'"calm"']
        self._random = np.random.default_rng(3)

    def emit(self, agent, since_ns, until_ns):
        host_ns, rows = agent.machine.counter_at(since_ns + 1000), self._random.integers(3)
        values = self._random.integers(2**32, size=(rows, 2), dtype=np.uint32).view(np.float32)
        agent.collector.open(self.EVENTS).add(values, host_ns=host_ns, finger=range(rows))
        told = agent.collector.open(self.STATE)
        while self.due:
            told.add(np.frombuffer(self.due.pop(), np.uint8), host_ns=host_ns)


class EvenAligner:
    def align(self, sound, text):
        edges_s = np.linspace(0, len(sound) / 16_000, len(text.split()) + 1).tolist()
        words = [
            SimpleNamespace(word=word, start_s=start_s, end_s=end_s, estimated=len(word) < 2)
            for word, start_s, end_s in zip(text.split(), edges_s, edges_s[1:], strict=False)
        ]
        return SimpleNamespace(words=words, problem="")


def record(database, stray=b'"\xff"'):
    """The bench, and the ids of both takes. The second begins 0.3 s after the first has ended."""
    bench, generator, odd = Bench(database), Generator(), Oddities()
    mocap = bench.add_agent("mocap", Mocap(generator), ppm=-80).device
    headset = bench.add_agent("headset", Headset(30, parts=("head", "gaze")), 5, 120).device
    bench.calibrate(4)
    card = bench.add_agent("card", Card(generator, ppm=200))
    bench.add_agent("mtc", Midi(generator))
    noise = np.random.default_rng(5).integers(-(2**23), 2**23, (500, 1), np.int32) << 8
    deep = bench.add_agent("deep", Playback(np.tile(noise, (40, 1)), 1000, (None,), bits=24))
    bench.add_agent("odd", odd)
    bench.add_agent("still", Still(hall("Attic")))
    library = Library(database)
    library.add_geometry(CUBE_SHA256, CUBE_GLB)
    library.amend("Hall", RoomAmendment(aliases={"Sofa": ["couch"]}))
    hold(bench, "room", hall(mocap_origin=at(1, 0, 0, 180)))
    bench.watching = True
    bench.run(1.5)
    first = bench.start("tour", room="Hall", scenario="Inspection", participants=PEOPLE, notes="ü")
    bench.run(0.6)
    hold(bench, "arrangement", Arrangement(changes={"Cube": {"pose": at(1, 1, -2)}}))
    bench.submit(lambda ingest, now: ingest.mark(first, now, "clap")).result(0)
    mocap.silent = headset.silent = deep.device.silent = True
    odd.due.append(stray)
    bench.run(0.4)
    mocap.silent = headset.silent = deep.device.silent = False
    bench.run(0.8)
    hold(bench, "room", None)
    card.kill()
    bench.run(0.3)
    card.restart()
    bench.add_agent("unity", Engine(), ppm=150)
    bench.run(1.2)
    bench.stop(first)
    bench.run(0.3)
    second = bench.start("tour", participants=PEOPLE[:1])
    bench.run(1)
    bench.watching = False
    bench.finish(second)
    return bench, first, second


def annotate(bench, session_id):
    """Four chunks are corrected: one verified, one disputed, one waiting, and one deleted."""
    database, recording = bench.database, bench.open(session_id)
    (stream,) = [s for s in recording.timeline.streams if s.description.name == "card/microphones"]
    before, after = audio.stretches(recording, stream)
    with database.write() as tx:
        for run, first, end, _ in (before, after):
            transcripts.mark_heard(tx, AudioSource(session_id, stream.id, run, 0), first, end)
        for number, text in enumerate(TEXTS):
            stretch = before if number < 4 else after
            start = stretch.first_frame + 1000 + 6000 * (number % 4)
            found = Revision(start, start + 5000, "speech", "main", "", "rule", "vad")
            words = tuple(
                RecognisedWord(w, start + n, start + 900) for n, w in enumerate(text.split())
            )
            heard = replace(found, text=text, words=words, author_kind="model", author="asr")
            heard = replace(heard, flags=("repeats",) * (number == 4))
            source = AudioSource(session_id, stream.id, stretch.run, 0)
            transcripts.add_utterance(
                tx, StoredUtterance(f"c{number}", source, f"r{number}", (found, heard))
            )
        transcript_planning.plan_tasks(tx, recording)
        speech_jobs.queue(tx, session_id, recording.session.revision)
        speech_jobs.finish(tx, session_id)
        done, waiting = tasks.of_session(tx, session_id)
        for chunk in transcripts.of_task(tx, done.id):
            changes = {"author_kind": "annotator", "author": "Label Studio user 1"}
            changes |= {"deleted": chunk.id == "c3", "end_frame": chunk.current.end_frame + 77}
            transcripts.revise(tx, chunk, replace(chunk.current, **changes))
        tasks.update(tx, [done.id], state="corrected", remote_id=11, sent_wall_ns=5)
        tasks.update(tx, [waiting.id], state="open", remote_id=12, sent_wall_ns=5)
    work(database, bench.open(session_id))
    with database.write() as tx:
        agreed, disputed, waiting = reference_tasks.of_session(tx, session_id)
        reference_answers.apply(tx, agreed, [_answer(agreed, 1)])
        reference_answers.apply(
            tx, disputed, [_answer(disputed, 2), _answer(disputed, 3, ["Cube"])]
        )
        reference_tasks.update(tx, [waiting.id], state="open", remote_id=13, sent_wall_ns=5)
    work(database, bench.open(session_id))


def work(database, recording):
    """One pass of the worker's last stage, whether or not it is due."""
    referencing = Referencing(database, Settings(twice_share=0))
    referencing._aligner = EvenAligner()
    with database.write() as tx:
        reference_jobs.JOBS.queue(tx, recording.session.id, recording.session.revision)
    for step in referencing.steps.values():
        step(Session(recording), lambda tx, progress: None)


def _answer(task, user, referents=None):
    result = reference_form.to_results(task)
    for part in result:
        if referents and "choices" in part["value"]:
            part["value"]["choices"] = referents
    return {"id": user, "completed_by": user, "result": result}
