"""A stored session with a room, a gaze and speech, and what a worker and annotators do to it."""

from dataclasses import replace

import numpy as np
import soxr

from deixis_agents.simulators.script import VOICE_RATE_HZ
from deixis_server.annotation.label_studio import transcript_planning
from deixis_server.annotation.label_studio.client import REFERENCES, LabelStudio
from deixis_server.annotation.label_studio.reference_exchange import ReferenceExchange
from deixis_server.annotation.progress import figures, list_reference_tasks
from deixis_server.jobs.references import Referencing
from deixis_server.session.model import Session
from deixis_server.session.references import references
from deixis_server.settings import Settings
from deixis_server.storage import reference_jobs, speech_jobs, tasks, transcripts
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.annotating import Annotator
from tests.support.bench import Bench, Playback
from tests.support.demo_take import demo_voices
from tests.support.staged import engine_on

RATE_HZ = 16_000
CHUNK_S = 3


class Talk:
    """The main speaker looks at the cube, and says one of `texts` every 3 s. The sound is speech,
    but of other words."""

    def __init__(self, database, texts, aligner=None, room=True, **settings):
        self.database, self.bench = database, Bench(database)
        length_s = CHUNK_S * len(texts) + 1
        voice = demo_voices()[: (length_s + 5) * VOICE_RATE_HZ, :1]
        voice = soxr.resample(np.ascontiguousarray(voice), VOICE_RATE_HZ, RATE_HZ)
        self.bench.add_agent(device=Playback(voice, RATE_HZ, ("main",)))
        if room:
            engine_on(self.bench)
        self.session = self.bench.start("<i>$tour</i>")
        self.bench.run(length_s, steps_per_commit=10)
        recording = self.bench.finish(self.session)
        (stream,) = [s for s in recording.timeline.streams if s.description.kind == "audio"]
        source = AudioSource(self.session, stream.id, stream.clock_segments[0].run, 0)
        with database.write() as tx:
            transcripts.mark_heard(tx, source, 0, length_s * RATE_HZ)
            for number, text in enumerate(texts):
                start, end = (round((CHUNK_S * number + s) * RATE_HZ) for s in (0.5, CHUNK_S))
                heard = Revision(start, end, "speech", "main", text, "model", "m")
                transcripts.add_utterance(
                    tx, StoredUtterance(f"c{number}", source, f"r{number}", (heard,))
                )
            transcript_planning.plan_tasks(tx, recording)
            speech_jobs.queue(tx, self.session, recording.session.revision)
            speech_jobs.finish(tx, self.session)
        self.referencing = Referencing(database, Settings(**{"twice_share": 0} | settings))
        if aligner:
            self.referencing._aligner = aligner

    def correct(self, number, text=None, **changes):
        """As a submitted transcript task does."""
        with self.database.write() as tx:
            chunk = transcripts.of_session(tx, self.session)[number]
            changes |= {"text": text or chunk.current.text, "author_kind": "annotator"}
            transcripts.revise(tx, chunk, replace(chunk.current, **changes))
            tasks.update(tx, [chunk.task_id], state="corrected")
            reference_jobs.mark(tx, self.session)

    def work(self):
        """Runs the job if it is due, and says whether it was."""
        with self.database.write() as tx:
            if due := reference_jobs.sessions_due(tx):
                reference_jobs.JOBS.queue(tx, self.session, due[self.session])
        for step in self.referencing.steps.values() if due else ():
            step(Session(self.bench.open(self.session)), lambda tx, progress: None)
        return bool(due)

    def utterances(self):
        return references(self.bench.open(self.session)).utterances

    def labels(self, number=0):
        return [
            (each.phrase, each.category, [r.name for r in each.referents], each.state)
            for each in self.utterances()[number].references
        ]

    def tasks(self):
        return list_reference_tasks(self.database, self.session)

    def figures(self):
        return figures(self.database)


class Verifying:
    """A talk's reference project in a real Label Studio."""

    def __init__(self, talk, label_studio):
        self.talk, self.annotator = talk, Annotator(label_studio)
        self.remote = LabelStudio(label_studio.url, label_studio.token)
        self.project = self.remote.ensure_project(talk.database.id, REFERENCES)
        self.exchange = ReferenceExchange(
            talk.bench.sessions(), self.remote, self.project, "http://127.0.0.1:1"
        )

    def close(self):
        self.remote.close()
        self.annotator.close()

    def sync(self):
        self.exchange.pull(everything=True)
        self.talk.work()
        self.exchange.push()

    def tasks(self):
        return self.annotator.tasks(self.project)

    def prefill(self, number=0):
        return self.annotator.prefill(self.tasks()[number])["result"]

    def submit(self, number, result, **more):
        annotation = self.annotator.submit(self.tasks()[number], result, **more)
        self.sync()
        return annotation


def changed(result, phrase, **values):
    """With another `labels` or `choices` for a phrase, or with neither, without it."""
    parts = []
    for part in result:
        value = part["value"]
        if value.get("text") == phrase:
            if not values:
                continue
            value = value | {key: new for key, new in values.items() if key in value}
        parts.append(part | {"value": value})
    return parts


def span(text, phrase, category, *referents, region_id="N-ew_1"):
    at = {"start": text.index(phrase), "end": text.index(phrase) + len(phrase), "text": phrase}
    return [
        {
            "id": region_id,
            "from_name": control,
            "to_name": "text",
            "type": key,
            "value": at | {key: value},
        }
        for control, key, value in (
            ("category", "labels", [category]),
            ("referents", "choices", list(referents)),
        )
    ]
