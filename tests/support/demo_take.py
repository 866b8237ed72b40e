"""The demo's conversation on the bench, for any length, with its script as the transcript.

Words share their line's time evenly, and a line's phrases refer to what the script says it is
about. No model takes part.
"""

import re
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np

from deixis.clocks import SECOND_NS
from deixis.fields import new_id
from deixis.models import Candidate, Topic
from deixis_agents.headset.recorder import POSE, HeadsetRecorder
from deixis_agents.natnet.packets import Identity
from deixis_agents.natnet.recorder import Recorder
from deixis_agents.osc.samples import Stamp
from deixis_agents.simulators import demo_room, scene, script, stage, wearables
from deixis_server.annotation.references.labels import StoredLabels, StoredReference
from deixis_server.annotation.references.models import FoundPhrases
from deixis_server.annotation.references.phrases import find_phrases
from deixis_server.scenes.rooms.library import Library
from deixis_server.storage import alignments, speech_jobs, transcripts, utterance_labels
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.transcripts import AudioSource, RecognisedWord, Revision, StoredUtterance
from tests.support.bench import Bench, Playback
from tests.support.lab import Device, Generator, Midi

BEFORE_S = 3
RATE_HZ = script.VOICE_RATE_HZ
SCRIPT = script.load_script()
_RULE = {"author_kind": "rule", "author": "the script"}


class _Motive(Device):
    def __init__(self, acted):
        super().__init__(stage.RATE_HZ)
        self._acted = acted

    def connect(self, collector):
        self._recorder = Recorder(collector, "y")
        self._recorder.describe(Identity("Motive", (3,), (4, 1)), self._acted.models(0), 120)

    def send(self, numbers):
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            row = (number - BEFORE_S * stage.RATE_HZ) % (SCRIPT.length_s * stage.RATE_HZ)
            frame = replace(self._acted.frame(row), number=number)
            self._recorder.record(frame, host_ns, None)


class _Unity(Device):
    def __init__(self, room, headset):
        super().__init__(wearables.HEADSET_HZ)
        self._room, self._worn = room, headset

    def connect(self, collector):
        self._engine = scene.Engine(collector, self._room, self._machine.counter_at(0))
        self._headset = HeadsetRecorder(collector, "main", "openxr")

    def send(self, numbers):
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            row = (number - BEFORE_S * wearables.HEADSET_HZ) % len(self._worn._poses)
            stamp = Stamp(host_ns, number, None)
            self._engine.draw(host_ns)
            self._headset.head.add(stamp, POSE, [1, *self._worn._poses[row]])
            for eye, x in (("left", -0.03), ("right", 0.03)):
                self._headset.gaze.add(stamp, eye, [1, 1, x, 0, 0, *self._worn._directions[row]])

    def idle(self, since_ns, until_ns):
        for assembler in (self._headset.head, self._headset.gaze):
            assembler.flush(self._machine.counter_at(until_ns + SECOND_NS))


@cache
def demo_voices():
    return script.load_voices(SCRIPT)


def demo_bench(database, length_s):
    """Motive, two microphones whose card runs 50 ppm fast, a headset in its room, and MTC."""
    bench, acted = Bench(database), stage.DemoStage(SCRIPT)
    voices, glb = demo_voices(), script.load_room_file()
    room = demo_room.describe(glb)
    Library(database).add_geometry(room.objects[0].geometry, glb)
    looped = np.tile(voices, (int(length_s // SCRIPT.length_s) + 1, 1))
    speakers = tuple(SCRIPT.stands_at)
    bench.add_agent("mocap", _Motive(acted))
    bench.add_agent("audio", Playback(looped, RATE_HZ, speakers, from_s=BEFORE_S, ppm=50))
    headset = wearables.SimulatedHeadset(acted.people["main"], voices[:, 0])
    bench.add_agent("unity", _Unity(room, headset))
    bench.add_agent("mtc", Midi(Generator()))
    bench.run(BEFORE_S)
    return bench


def transcribe(recording):
    """A chunk for each sentence of the script."""
    (stream,) = [s for s in recording.timeline.streams if s.description.kind == "audio"]
    length_s, session = recording.timeline.duration_ns / SECOND_NS, recording.session
    with recording.database.write() as tx:
        for loop_s in range(0, int(length_s), SCRIPT.length_s):
            for line in (each for each in SCRIPT.lines if loop_s + each.end_s < length_s):
                channel = stream.description.speakers.index(line.speaker)
                source = AudioSource(session.id, stream.id, stream.clock_segments[0].run, channel)
                ends_s = BEFORE_S + loop_s + np.array([line.start_s, line.end_s])
                edges = np.linspace(*ends_s * RATE_HZ, len(line.text.split()) + 1).astype(int)
                for text in re.split(r"(?<=[.?]) ", line.text):
                    words = len(text.split())
                    say(tx, source, line.speaker, text, edges[: words + 1].tolist(), line.about)
                    edges = edges[words:]
        speech_jobs.queue(tx, session.id, session.revision)
        speech_jobs.finish(tx, session.id)


def say(tx, source, speaker, text, edges, about=()):
    """Stores an utterance whose words lie between those frames, and gives its chunk."""
    words = [RecognisedWord(*each) for each in zip(text.split(), edges, edges[1:], strict=False)]
    heard = Revision(edges[0], edges[-1], "speech", speaker, text, words=tuple(words), **_RULE)
    chunk = StoredUtterance(new_id(), source, new_id(), (heard, heard))
    transcripts.add_utterance(tx, chunk)
    aligned = tuple(StoredWord(*word, estimated=False) for word in words)
    alignments.save(tx, chunk.id, StoredAlignment(edges[0], edges[-1], text, "even", aligned, ""))
    phrases = tuple(find_phrases(text, ())) if about else ()
    evidence = dict.fromkeys(("words", "gaze", "view"), "As long as the ranker's reasons are.")
    references = [
        StoredReference(
            **dict(phrase),
            **_RULE,
            id=f"{number:08x}",
            referents=about,
            state="proposed",
            start_frame=edges[len(text[: phrase.start].split())],
            end_frame=edges[len(text[: phrase.end].split())],
            estimated=False,
            pixels=dict.fromkeys(SCRIPT.objects, 1000),
            candidates=[Candidate(name=n, score=0.1, evidence=evidence) for n in SCRIPT.objects],
            notes=(),
        )
        for number, phrase in zip(count(), phrases)
    ]
    made = StoredLabels(
        basis="",
        text=text,
        speaker=speaker,
        reader="",
        reading=FoundPhrases(phrases=phrases, **_RULE),
        topic=Topic(text=" and ".join(about), **_RULE),
        references=references,
    )
    utterance_labels.save(tx, source.session_id, chunk.id, made.model_dump(mode="json"))
    return chunk
