"""After any correction, all that a running hub serves equals a computation from nothing."""

import io
import random
import sqlite3
import time
import zipfile
from contextlib import closing

import numpy as np
import pytest
from fastapi.testclient import TestClient

from deixis.rig import Rig
from deixis_server.api.app import create_app
from deixis_server.api.hub import Hub
from deixis_server.datasets import exports
from deixis_server.jobs.work import Work
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.samples.refit import refit
from deixis_server.settings import Settings
from deixis_server.storage import rooms
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource
from tests.support import studies
from tests.support.bench import Bench, Playback
from tests.support.slipped import four_walls, slipped_take
from tests.tiers import long

RATE_HZ = 8000
ROUTES = (
    *("", "/transcript", "/words", "/references", "/targets", "/scene", "/sync", "/personal"),
    *("/view.json?at=1", "/review", "/review/talk"),
    *("/review/peaks/0", "/review/sound/1", "/review/movement/1", "/review/outline"),
)


class Corrections(studies.Labels):
    """The sound card's agent is cut off before Stop, so the end of its sound can come late."""

    def __init__(self, database, chance):
        super().__init__(database)
        self.bench, self.chance = (bench := Bench(database)), chance
        noise = np.random.default_rng(0).integers(-3000, 3000, (20 * RATE_HZ, 1), np.int16)
        self.card = bench.add_agent("audio", Playback(noise, RATE_HZ, ("main",)))
        self.id = slipped_take(bench, participants=self.people("P1", "P2"))
        self.card.cut_off()
        bench.run(0.5)
        bench.finish(self.id)
        bench.close(self.id)
        streams = bench.open(self.id).timeline.streams
        self.skeletons = [s.id for s in streams if s.description.kind == "skeleton"]
        (sound,) = [s for s in streams if s.description.kind == "audio"]
        with database.write() as tx:
            source = AudioSource(self.id, sound.id, sound.clock_segments[0].run, 0)
            edges = RATE_HZ * np.linspace(6.5, 7.5, 5)
            studies._say(tx, source, 0, "main", "Look at the wall", edges, corrected=True)
            for room in (four_walls("Attic", 5), four_walls("Cellar", 4)):
                rooms.save_description(tx, room.name, room)
        self.settle()

    def people(self, *pseudonyms):
        for each in pseudonyms:
            self.consent(each)
        roles = ("main", "interlocutor")
        return [{"pseudonym": p, "role": r} for p, r in zip(pseudonyms, roles, strict=True)]

    def text(self):
        self.correct(self.id, 0, f"Look at the {self.chance.choice(['tall', 'far', 'big'])} wall")

    def room(self):
        self.bench.amend(self.id, room=self.chance.choice(["Attic", "Cellar"]))

    def aliases(self):
        room = self.bench.open(self.id).session.room
        named = {f"{room}{n}": [f"side {self.chance.random():.3f}"] for n in range(4)}
        Library(self.database).amend(room, RoomAmendment(aliases=named))

    def wearers(self):
        worn = {s.id: s.wearer for s in self.bench.summary(self.id).streams}
        first, second = self.skeletons
        self.bench.amend(self.id, wearers={first: worn[second], second: worn[first]})

    def participants(self):
        self.bench.amend(self.id, participants=self.people(f"Q{self.chance.random():.3f}", "P2"))

    def refit(self):
        refit(self.bench.open(self.id))

    def tags(self):
        self.tag(self.id, start_s := self.chance.uniform(2, 5), start_s + 0.5)

    def late_data(self):
        self.card.reachable = True
        self.bench.run(1)


def unpacked(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


class Reader:
    """A hub that keeps its caches and its exports for as long as it takes them to be current."""

    def __init__(self, database, folder, session_id):
        self.database, self.folder, self.id, self.exports = database, folder, session_id, {}
        self.settings = Settings(data=folder, view_size="64x48", aligner_model=studies.ALIGNER)
        self.hub = Hub(self.settings, database, Rig())
        bearer = {"Authorization": f"Bearer {self.hub.token}"}
        self.http = TestClient(create_app(self.hub), headers=bearer)

    def export(self, name):
        held = self.exports.get(name)
        if not held or not exports.is_current(held[0], self.hub.sessions.open(self.id)):
            order, folder = exports.order(self.database, self.id, name), self.folder / name
            folder.mkdir(exist_ok=True)
            made = exports.build(Work(self.database, self.settings, "", order, folder, _quiet))
            build = Build("", "export", order, [self.id], time.time_ns(), result=made.result)
            self.exports[name] = held = build, unpacked(made.file.read_bytes())
        return held[1]

    def everything(self, step):
        replies = {path: self.http.get(f"/api/v1/sessions/{self.id}{path}") for path in ROUTES}
        found = {path: reply.raise_for_status().content for path, reply in replies.items()}
        found |= {name: self.export(name) for name in exports.FORMATS}
        everything = dict.fromkeys(("streams", "unverified", "unfit"), True)
        release = studies.freeze(self, self.folder / f"r{step}", **everything)
        return found | {"release": dict(release)}


def _quiet(share, detail=""):
    pass


def from_nothing(database, folder, session_id, step):
    folder.mkdir()
    source, copy = database.url.removeprefix("sqlite:///"), folder / "copy.sqlite"
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(copy)) as new:
        old.backup(new)
        new.executescript("DELETE FROM layouts")
    with closing(Database(f"sqlite:///{copy}")) as opened:
        return Reader(opened, folder, session_id).everything(step)


@pytest.mark.timeout(400)  # It writes every format 17 times.
@pytest.mark.parametrize("seed", [0, long(1), long(2)])
def test_every_output_follows_random_corrections(sqlite, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("DEIXIS_VIEW_SIZE", "64x48")
    chance = random.Random(seed)
    made = Corrections(sqlite, chance)
    kinds = ["text", "room", "aliases", "wearers", "participants", "refit", "tags", "late_data"]
    reader = Reader(sqlite, tmp_path / "hub", made.id)
    before = reader.everything(0)
    for step, kind in enumerate(chance.sample(kinds, len(kinds)), start=1):
        version = reader.hub.sessions.open(made.id).version
        getattr(made, kind)()
        assert reader.hub.sessions.open(made.id).version != version, kind
        made.settle()
        fresh = from_nothing(sqlite, tmp_path / str(step), made.id, step)
        served = reader.everything(step)
        assert [name for name in fresh if served[name] != fresh[name]] == [], kind
        assert served["zip"] != before["zip"], kind
        before = served
