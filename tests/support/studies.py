"""A small study, recorded on the bench and answered as annotators would, with names and dates
planted wherever a lab can type one. Words share their utterance's time evenly."""

import hashlib
import io
import json
import zipfile
from dataclasses import replace

import numpy as np

from deixis.ltc.encoder import LtcEncoder
from deixis.streams import StreamDescription
from deixis_agents.headset.recorder import ALL_WEIGHTS
from deixis_agents.osc.samples import Stamp
from deixis_server.annotation.label_studio import reference_answers
from deixis_server.annotation.label_studio.reference_form import NO_OBJECT
from deixis_server.datasets.releases import build as release_build
from deixis_server.datasets.releases import catalogue
from deixis_server.datasets.releases.request import ReleaseRequest
from deixis_server.jobs.references import Referencing
from deixis_server.jobs.work import Work
from deixis_server.session import personal_ranges
from deixis_server.session.model import Sessions
from deixis_server.session.samples.recording import Recordings
from deixis_server.settings import Settings
from deixis_server.storage import (
    alignments,
    consents,
    reference_jobs,
    reference_tasks,
    sessions,
    speech_jobs,
    transcripts,
)
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.bench import Bench
from tests.support.lab import Device, Generator, Mocap
from tests.support.referring import span
from tests.support.staged import (
    CUBE_GLB,
    CUBE_SHA256,
    Engine,
    Library,
    Standing,
    at,
    cubes_glb,
    hall,
)

RATE_HZ, CARD_PPM, WORD_S, BEFORE_S = 16_000, 300, 0.2, 1
ALIGNER = "/home/ingeborg/models/aligner"
ROOM, SCENARIO = "Ingeborg's flat", "Visiting Torvald"
PEOPLE = ("Zelda Quux", "Yorick-1987", "Xanthe", "Wilhelmina", "Vladimir")
DATE, SIZE = "2031-07-19", "160x120"
USER_BITS, EMAIL = 0x20310719, "hedvig@lab.example"
ANSWERS = {"title": 'Cubes: "a" study | 立方体', "funding": "Nobody.\nIt cost $nothing."}
PLANTED = (
    *("zelda", "quux", "yorick", "xanthe", "wilhelmina", "vladimir", "ingeborg", "torvald"),
    *("gunnhild", "sigurd", "ragnar", "svetlana", "label studio user", "brunhilde", DATE),
    *("20310719", "17:43:2", "2026-09-2", "motive 3", "hedvig", "lab.example"),
)

# Speaker, start, text, whether it is corrected, and the verified phrases, if it was answered.
TOUR = (
    ("main", 0.2, "Look at the cube here", True, [("the cube", "full", "Cube")]),
    (
        "interlocutor",
        1.4,
        "Is it by the sofa",
        True,
        [("it", "pronominal", "Cube"), ("the sofa", "full", "Sofa")],
    ),
    (
        "main",
        2.6,
        "Brunhilde's  pillow 😀 matches those things there",
        True,
        [
            ("Brunhilde's  pillow", "full", "Pillow"),
            ("those things", "full", "Cube", "Wall", "Sofa"),
            ("there", "partitive", NO_OBJECT),
        ],
    ),
    ("main", 4.2, "I like the painting", True, None),
    ("Svetlana", 5.1, "Mind the cube", True, [("the cube", "full", "Cube")]),
    ("main", 5.8, "And the wall", False, None),
)
SHORT = (
    ("main", 0.2, "Cube and sofa", True, [("Cube", "full", "Cube"), ("sofa", "full", "Sofa")]),
)


class Named(Standing):
    """Its bones and markers have its name before theirs, and one marker is named for a person."""

    def connect(self, collector):
        own = self._description
        name = own.name.rpartition("/")[2]
        bones = [each.model_copy(update={"name": f"{name}:{each.name}"}) for each in own.bones]
        self._description = own.model_copy(update={"bones": tuple(bones), "wearer": self.wearer})
        super().connect(collector)
        self._markers = collector.open(
            StreamDescription(
                name=f"marker_set/{name}",
                kind="marker_set",
                timing="frames",
                dtype="float32",
                rate_hz="60",
                shape=(3, 3),
                items=(f"{name}_WaistLFront", "Ragnar", f"Head {DATE}"),
                channels=("x", "y", "z"),
            )
        )

    def send(self, numbers):
        super().send(numbers)
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            self._markers.add(np.ones((3, 3)), frame=number, host_ns=host_ns)


class Faced(Engine):
    def send(self, numbers):
        super().send(numbers)
        for number, host_ns in zip(numbers.tolist(), self.arrivals(numbers), strict=True):
            self._headset.face.add(Stamp(host_ns, number, None), ALL_WEIGHTS, [0.5] * 63)

    def idle(self, since_ns, until_ns):
        super().idle(since_ns, until_ns)
        self._headset.face.flush(self._machine.counter_at(until_ns + 10**9))


class Microphones(Device):
    """A tone of 440 Hz in true time on two speakers' channels, and dated LTC between them."""

    def __init__(self, generator):
        super().__init__(RATE_HZ, ppm=CARD_PPM)
        self._encoder = LtcEncoder(generator.rate, generator.start, self.true_rate_hz, USER_BITS)

    def connect(self, collector):
        self._stream = collector.open(
            StreamDescription(
                name="microphones",
                kind="audio",
                timing="samples",
                dtype="int16",
                shape=(3,),
                speakers=("main", None, "Svetlana"),
                channels=("Zelda", "LTC", "Svetlana"),
                rate_hz=str(RATE_HZ),
            )
        )

    def send(self, numbers):
        tone = 0.1 * np.sin(2 * np.pi * 440 * numbers / self.true_rate_hz)
        ltc = self._encoder.render(int(numbers[0]), len(numbers))
        block = np.rint(32767 * np.column_stack([tone, ltc, tone])).astype(np.int16)
        self._stream.add(block, frame=int(numbers[0]), host_ns=self.arrivals(numbers[-1:])[0])


def skeleton(name, place, wearer):
    device = Named(name, place)
    device.wearer = wearer
    return device


def with_meshes(database, room, but=()):
    """A release leaves out views of boxes, so each box becomes a mesh of the same shape."""
    boxed = [each for each in room.objects if each.box and each.name not in but]
    sides_m = {each.name: 2 * np.diag(each.box.half_axes) for each in boxed}
    sha256, content = cubes_glb(**sides_m)
    for each in ((sha256, content), (CUBE_SHA256, CUBE_GLB)):
        Library(database).add_geometry(*each)
    objects = (
        o.model_copy(update={"geometry": sha256} if o in boxed else {}) for o in room.objects
    )
    return room.model_copy(update={"objects": tuple(objects)})


class Labels:
    """What annotators, operators and a worker do to a database's sessions."""

    def __init__(self, database):
        self.database = database
        self.settings = Settings(twice_share=0, aligner_model=ALIGNER, view_size=SIZE)

    def correct(self, session_id, number, text, **changes):
        """As a transcript's annotator, and then the aligner. The references are left due."""
        with self.database.write() as tx:
            (chunk,) = transcripts.of_id(tx, f"{session_id}-{number}")
            transcripts.revise(tx, chunk, said := replace(chunk.current, text=text, **changes))
            edges = np.linspace(said.start_frame, said.end_frame, len(text.split()) + 1)
            _align(tx, chunk.id, text, np.rint(edges).astype(int).tolist())
            reference_jobs.mark(tx, session_id)

    def amend(self, session_id, **changes):
        with self.database.write() as tx:
            sessions.save(tx, replace(sessions.get(tx, session_id), **changes))

    def consent(self, pseudonym, release=True, audio=True):
        with self.database.write() as tx:
            consents.save(tx, consents.Consent(pseudonym, release, audio))

    def answer(self, session_id, number, phrases, user=41):
        with self.database.write() as tx:
            task = reference_tasks.of_chunk(tx, f"{session_id}-{number}")[-1]
            text = task.offers[-1]["text"]
            result = [
                part
                for index, each in enumerate(phrases)
                for part in span(text, *each, region_id=f"r{index}")
            ]
            topic = "Brunhilde and her things" if "Brunhilde" in text else "cube"
            result.append({"id": "t", "from_name": "topic", "value": {"text": [topic]}})
            by = {"id": user, "email": EMAIL}
            reference_answers.apply(tx, task, [{"id": user, "completed_by": by, "result": result}])

    def work(self):
        """As a worker does, but for the aligner: every word has its times already."""
        with self.database.write() as tx:
            for session_id, revision in (due := reference_jobs.sessions_due(tx)).items():
                reference_jobs.JOBS.queue(tx, session_id, revision)
        for session_id in due:
            propose = Referencing(self.database, self.settings).steps["propose"]
            propose(self.sessions.open(session_id), lambda tx, progress: None)

    @property
    def sessions(self):
        return Sessions(self.database, self.settings.data_folder())

    def settle(self):
        """As a worker does after each correction."""
        with self.database.write() as tx:
            for session_id, revision in speech_jobs.sessions_due(tx).items():
                speech_jobs.queue(tx, session_id, revision)
                speech_jobs.finish(tx, session_id)
        self.work()

    def tag(self, session_id, start, end):
        personal_ranges.add(
            Recordings(self.database).open(session_id),
            personal_ranges.TimeRange(start=start, end=end),
        )


class Study(Labels):
    """Main looks at the cube with both arms out. The other stands to the right of it, facing
    main, and somebody with no role to the left."""

    def __init__(self, database):
        super().__init__(database)
        self.bench, self.ids = Bench(database), []
        engine, tentacle = Faced(), Generator(start=(17, 43, 21, 0))
        room = hall(ROOM, mocap_origin=at(0, 0, 0), build=f"Sigurd {DATE}", timecode=DATE)
        engine.room = with_meshes(database, room)
        for agent, device in {
            "sigurd-pc": engine,
            "ragnar-pc": Microphones(tentacle),
            "a": skeleton("Zelda", at(0, 0, 0, 180), "main"),
            "b": skeleton("Yorick", at(1.2, 0, -4), "interlocutor"),
            "c": skeleton("Gunnhild_20310719", at(-1.2, 0, -4), None),
        }.items():
            self.bench.add_agent(agent, device)
        self.bench.add_agent("torvald-pc", Unworn(tentacle))
        self.bench.run(BEFORE_S)

    def record(self, lines, main, interlocutor=None, name=f"Zelda {DATE}", audio=True):
        roles = {"main": main, "interlocutor": interlocutor}
        people = [{"pseudonym": who, "role": role} for role, who in roles.items() if who]
        details = {"room": ROOM, "scenario": SCENARIO, "notes": f"Ragnar was late on {DATE}"}
        started_s = self.bench.true_ns / 1e9
        self.ids.append(session_id := self.bench.start(name, participants=people, **details))
        self.bench.submit(lambda ingest, now: ingest.mark(session_id, now, "Sigurd coughs"))
        self.bench.run(round(lines[-1][1] + 0.8, 1), steps_per_commit=10)
        recording = self.bench.finish(session_id)
        (stream,) = [s for s in recording.timeline.streams if s.description.kind == "audio"]
        source = AudioSource(session_id, stream.id, stream.clock_segments[0].run, 0)
        rate_hz = RATE_HZ * (1 + CARD_PPM / 1e6)
        with self.database.write() as tx:
            for each in people:
                consents.save(tx, consents.Consent(each["pseudonym"], True, audio, f"Form {DATE}"))
            consents.save(tx, consents.Consent("Svetlana", True, True))
            for number, (speaker, start_s, text, corrected, _) in enumerate(lines):
                edges_s = started_s + start_s + WORD_S * np.arange(len(text.split()) + 1)
                _say(tx, source, number, speaker, text, edges_s * rate_hz, corrected)
            speech_jobs.queue(tx, session_id, recording.session.revision)
            speech_jobs.finish(tx, session_id)
        self.work()
        for number, (*_, phrases) in enumerate(lines):
            if phrases is not None:
                self.answer(session_id, number, phrases)
        self.work()
        return session_id


class Unworn(Mocap):
    """A Motive with timecode, whose skeleton is nobody's and has a person's name."""

    def connect(self, collector):
        opening = collector.open

        def renamed(description):
            name = description.name.replace("Main", "Torvald")
            return opening(description.model_copy(update={"name": name}))

        collector.open = renamed
        super().connect(collector)


def _say(tx, source, number, speaker, text, edges, corrected):
    edges = np.rint(edges).astype(int).tolist()
    heard = Revision(edges[0], edges[-1], "speech", speaker, text, "model", "openai/whisper-small")
    fixed = replace(heard, author_kind="annotator", author=EMAIL)
    revisions = (heard, fixed)[: 1 + corrected]
    chunk = StoredUtterance(f"{source.session_id}-{number}", source, f"r{number}", revisions)
    transcripts.add_utterance(tx, chunk)
    _align(tx, chunk.id, text, edges)


def _align(tx, chunk_id, text, edges):
    words = [StoredWord(*w, False) for w in zip(text.split(), edges, edges[1:], strict=False)]
    alignments.save(tx, chunk_id, StoredAlignment(edges[0], edges[-1], text, ALIGNER, words, ""))


def whole_study(database):
    """A tour with a name tagged in it, and three short takes. One shares a person with it."""
    study = Study(database)
    tour = study.record(TOUR, PEOPLE[0], PEOPLE[1])
    study.tag(tour, 2.63, 2.77)
    study.record(SHORT, PEOPLE[2], PEOPLE[1])
    study.record(SHORT, PEOPLE[3], name="quiet", audio=False)
    study.record(SHORT, PEOPLE[4], name="last")
    return study


def freeze(study, folder, progress=lambda share, detail="": None, **request):
    """The files of a release that is named for its folder."""
    asked = ReleaseRequest(name=folder.name, **request)
    opener = Sessions(study.database, study.settings.data_folder())
    build = catalogue.begin(opener, study.settings, asked)
    folder.mkdir()
    settings = study.settings.model_copy(update={"data": folder.parent})
    work = Work(study.database, settings, build.id, build.request, folder, progress)
    return Files(release_build.build(work).file.read_bytes())


class Files(dict):
    def __init__(self, zipped):
        self.zipped, self.sha256 = zipped, hashlib.sha256(zipped).hexdigest()
        with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
            super().__init__({name: archive.read(name) for name in archive.namelist()})

    @classmethod
    def served(cls, hub, name):
        build = hub.get(f"/releases/{name}")["id"]
        return cls(hub.http.get(f"/builds/{build}/file").raise_for_status().content)

    def json(self, name):
        return json.loads(self[name])
