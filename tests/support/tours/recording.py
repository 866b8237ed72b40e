"""Records a tour through the bench, and puts its references to a ranker as the pipeline does."""

from typing import NamedTuple

import numpy as np

from deixis import geometry
from deixis.clocks import SECOND_NS
from deixis.streams import Bone, StreamDescription
from deixis_agents.headset.recorder import POSE
from deixis_agents.osc.samples import Stamp
from deixis_agents.simulators import body
from deixis_server.annotation.references.models import Mention, Phrase, SpokenPhrase
from deixis_server.scenes.rooms.library import Library
from tests.support.bench import Bench
from tests.support.lab import Device, begin
from tests.support.staged import Engine, finished
from tests.support.tours.acting import RATE_HZ, Actor
from tests.support.tours.places import ROOMS, Place
from tests.support.tours.talk import ROLES, Script

_BEFORE_S = 5


class Asked(NamedTuple):
    spoken: SpokenPhrase
    truth: tuple
    is_repeat: bool


def _rows(numbers, actor):
    return (numbers - _BEFORE_S * RATE_HZ).clip(0, len(actor.time_s) - 1)


class _Bridge(Engine):
    def __init__(self, room, actor):
        super().__init__()
        self.room, self.true_rate_hz, self._actor = room, RATE_HZ, actor

    def send(self, numbers):
        actor, optics = self._actor, {"fov_deg": 90, "size_px": (1800, 1920), "timecode": [-1] * 4}
        times = zip(numbers.tolist(), self.arrivals(numbers), _rows(numbers, actor), strict=True)
        for number, host_ns, row in times:
            while self.due:
                self.due.pop(0)(host_ns)
            stamp, when = Stamp(host_ns, number, None), {"frame": number, "host_ns": host_ns}
            self._moves.add([], instance=[], **when)
            self._frames.add(geometry.IDENTITY, engine_frame=number, **when, **optics)
            self._headset.head.add(stamp, POSE, [1, *actor.headset[row]])
            for eye, x in (("left", -0.03), ("right", 0.03)):
                ray = (x, 0, 0, *actor.gaze[row])
                self._headset.gaze.add(stamp, eye, [actor.eyes_open[row], 1, *ray])


class _Skeleton(Device):
    def __init__(self, actor):
        super().__init__(RATE_HZ)
        self._actor = actor

    def connect(self, collector):
        bones = zip(self._actor.bones, body.parents(self._actor.bones), strict=True)
        description = StreamDescription(
            name=f"skeleton/{self._actor.role}",
            kind="skeleton",
            timing="frames",
            dtype="float32",
            rate_hz=str(RATE_HZ),
            shape=self._actor.poses.shape[1:],
            bones=[Bone(id=row, name=name, parent=up) for row, (name, up) in enumerate(bones)],
            bone_space="parent",
            coordinate_frame="motive, right-handed, y up",
        )
        self._stream = collector.open(description)

    def send(self, numbers):
        poses = self._actor.poses[_rows(numbers, self._actor)]
        for number, host_ns, pose in zip(
            numbers.tolist(), self.arrivals(numbers), poses, strict=True
        ):
            self._stream.add(pose, frame=number, host_ns=host_ns)


def rehearse(room, seed, count, whole_looks_stray=False):
    random = np.random.default_rng([seed, ROOMS.index(room)])
    script = Script(Place(room), count, random)
    return script, [Actor(role, script, random, whole_looks_stray) for role in ROLES]


def record(database, script, actors):
    """The session's scene, and its references in spoken order."""
    bench, place = Bench(database), script.place
    if place.glb:
        Library(database).add_geometry(place.room.objects[0].geometry, place.glb)
    bench.add_agent("unity", _Bridge(place.room, actors[0]), ppm=150)
    for actor in actors:
        bench.add_agent(actor.role, _Skeleton(actor))
    session_id, _ = begin(bench, _BEFORE_S)
    bench.run(script.length_s, steps_per_commit=10)
    return finished(bench, session_id), [_asked(each) for each in script.references]


def _asked(each):
    multiple = len(each.referents) > 1
    spoken = SpokenPhrase(
        speaker=each.utterance.speaker,
        text=each.utterance.text,
        phrase=Phrase(start=each.start, end=each.end, category=each.category, multiple=multiple),
        start_ns=round(each.start_s * SECOND_NS),
        end_ns=round(each.end_s * SECOND_NS),
    )
    return Asked(spoken, each.referents, each.is_repeat)


def sights(ranker, asked):
    return [ranker.look(s.speaker, (s.start_ns + s.end_ns) // 2) for s, *_ in asked]


def rankings(ranker, asked, seen):
    """What was talked about is the ranker's own earlier proposals, right or wrong."""
    earlier, found = [], []
    for (spoken, *_), sight in zip(asked, seen, strict=True):
        found.append(ranker.rank(spoken, sight, earlier))
        told = {"speaker": spoken.speaker, "end_ns": spoken.end_ns}
        earlier.append(
            Mention(**told, category=spoken.phrase.category, referents=found[-1].referents)
        )
    return found


def is_top_1(asked, ranking):
    """The first proposal is meant. To propose nothing is a miss, unless nothing is meant."""
    return ranking.referents[0] in asked.truth if ranking.referents else not asked.truth
