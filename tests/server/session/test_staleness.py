"""What was read, built or kept before a correction is never handed out after it."""

import io
import json
import time
import zipfile
from contextlib import closing
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
from pympi import Eaf

from deixis import Client
from deixis_server.annotation.label_studio.clips import sound_file
from deixis_server.datasets import exports
from deixis_server.formats.all_streams import contents
from deixis_server.jobs.work import Work
from deixis_server.session.model import Sessions
from deixis_server.storage.builds import Build
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource
from tests.support import studies
from tests.support.bench import Bench, Playback
from tests.support.lab import Headset, begin
from tests.support.moving import Studio
from tests.support.processes import TOKEN


@pytest.fixture(scope="module")
def lab(tmp_path_factory, start_shared_hub):
    """Two takes of two dancers, who have markers."""
    folder = tmp_path_factory.mktemp("stale")
    with closing(Database(url := f"sqlite:///{folder}/deixis.sqlite")) as database:
        bench = Bench(database)
        bench.add_agent("a", Studio("main"))
        bench.add_agent("b", Studio("interlocutor"))
        for name in ("swapped", "renamed"):
            session_id, _ = begin(bench, 0.5, name=name)
            bench.run(0.5)
            bench.stop(session_id)
        bench.run(2.5)
        hub = start_shared_hub(folder, url)
        yield SimpleNamespace(hub=hub, client=Client(hub.url, TOKEN))


def test_an_open_session_follows_wearers_that_somebody_else_has_swapped(lab):
    session = lab.client.session("swapped")
    a, b = (session.stream(f"skeleton/{role}").id for role in ("main", "interlocutor"))
    swap = {"wearers": {a: "interlocutor", b: "main"}}
    lab.client.request("PATCH", f"/sessions/{session.id}", swap)
    assert session.read("skeleton/main").description.name == "b/skeleton/interlocutor"
    assert session.read("marker_set/main").description.name == "b/marker_set/interlocutor"

    with zipfile.ZipFile(
        io.BytesIO(lab.hub.http.get(f"/sessions/{session.id}/export.zip").content)
    ) as zipped:
        table = pq.read_schema(io.BytesIO(zipped.read(f"streams/b-skeleton-main-{b[:8]}.parquet")))
    assert json.loads(table.metadata[b"deixis"])["wearer"] == "main"

    lab.client.request("PATCH", f"/sessions/{session.id}", {"notes": "Swapped"})
    assert session.details["notes"] == "Swapped"


def test_a_read_costs_one_request_while_nothing_changes(lab):
    session, sent = lab.client.session("renamed"), []
    session.read("skeleton/main")
    with patch.dict(session._connection._http.event_hooks, request=[sent.append]):
        session.read("skeleton/main", 0.1, 0.3)
    assert len(sent) == 1


def test_a_marker_that_arrives_after_the_take_is_complete_is_in_it(lab):
    session = lab.client.session("swapped")
    assert session.markers == []
    lab.client.request("POST", f"/sessions/{session.id}/markers", {"label": "late", "at_s": 0.25})
    assert [(each.time_ns, each.label) for each in session.markers] == [(250_000_000, "late")]


@pytest.mark.timeout(300)  # A build has the lowest priority on a busy machine.
def test_an_export_that_is_corrected_just_before_its_download_is_waited_for(lab, tmp_path):
    session, due = lab.client.session("renamed"), [{"scenario": "Corrected"}]

    def correct(_share, detail):
        if detail == "Built" and due:
            lab.client.request("PATCH", f"/sessions/{session.id}", due.pop())

    assert b"Corrected" in session.export("xdf", tmp_path, correct).read_bytes()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    with closing(Database(f"sqlite:///{folder}/deixis.sqlite")) as database:
        made = studies.Study(database)
        made.id, made.opener = made.record(studies.SHORT, "P1"), Sessions(database, folder)
        yield made


def built(study, name, folder, meanwhile=lambda: None):
    order, due = exports.order(study.database, study.id, name), [meanwhile]
    settings = study.settings.model_copy(update={"data": folder})
    (folder := folder / name).mkdir(exist_ok=True)

    def progress(share, _detail=""):
        if share and due:
            due.pop()()

    made = exports.build(Work(study.database, settings, "", order, folder, progress))
    return Build("", "export", order, [study.id], time.time_ns(), result=made.result), made.file


def test_a_file_that_labels_overtook_outlasts_a_worker_but_no_persons_next_change(study, tmp_path):
    def is_current(build):
        return exports.is_current(build, study.opener.open(study.id))

    build, _ = built(study, "textgrid", tmp_path, lambda: study.correct(study.id, 0, "A cube"))
    study.work()
    assert ("note" in build.result, is_current(build)) == (True, True)
    study.correct(study.id, 0, "The cube")
    assert not is_current(build)

    # A zip takes consent to another hub.
    study.work()
    build, _ = built(study, "zip", tmp_path)
    assert is_current(build)
    study.consent("P1", release=False)
    assert not is_current(build)


def test_labels_that_a_worker_has_yet_to_renew_are_said_to_be_unfinished(study, tmp_path):
    def unfinished():
        with zipfile.ZipFile(built(study, "elan", tmp_path)[1]) as zipped:
            (name,) = [each for each in zipped.namelist() if each.endswith(".eaf")]
            eaf = Eaf(zipped.extract(name, tmp_path))
        tiers = eaf.get_tier_names() & {"gaps - labels"}
        return [text for tier in tiers for *_, text in eaf.get_annotation_data_for_tier(tier)]

    study.settle()
    assert unfinished() == []
    study.correct(study.id, 0, "The wall")
    assert unfinished() == ["unfinished: The references were not up to date."]
    held = contents(study.opener.open(study.id), lambda *_: None)
    assert held.events["references"] == []
    assert "The references were not up to date." in held.notes

    study.settle()
    skeleton = study.bench.stream(study.id, "c/skeleton/Gunnhild_20310719")
    assert study.opener.open(study.id).references.state == "done"
    study.bench.amend(study.id, wearers={skeleton.id: "interlocutor"})
    assert study.opener.open(study.id).references.state == "queued"


@pytest.mark.parametrize("closed", [True, False])
def test_a_clip_is_made_again_when_its_sound_comes_late(sqlite, tmp_path, closed):
    bench, opener = Bench(sqlite), Sessions(sqlite, tmp_path)
    card = bench.add_agent("a", Playback(np.full((80_000, 1), 1000, np.int16), 8000, ("main",)))
    session_id, _ = begin(bench, 1)
    bench.run(1)
    card.cut_off()
    bench.run(1)
    (stream,) = bench.finish(session_id).timeline.streams
    if closed:
        bench.close(session_id)

    def silent_samples():
        source = AudioSource(session_id, stream.id, stream.clock_segments[0].run, 0)
        sound, _ = soundfile.read(sound_file(sqlite, opener, "task", source, (12_000, 20_000)))
        return np.count_nonzero(sound == 0)

    assert silent_samples() == 4000
    card.reachable = True
    bench.run(1)
    assert silent_samples() == 0


def test_a_skeleton_whose_wearer_only_a_calibration_told_can_be_corrected(sqlite):

    bench = Bench(sqlite)
    bench.add_agent("motive", studies.Unworn())
    bench.add_agent("quest", Headset())
    bench.calibrate()
    session_id = bench.start()
    bench.run(0.5)
    bench.finish(session_id)
    skeleton = bench.stream(session_id, "motive/skeleton/Torvald")
    assert skeleton.wearer == "main"
    bench.amend(
        session_id, wearers={skeleton.id: "interlocutor"}, seen={"wearers": {skeleton.id: "main"}}
    )
    assert bench.stream(session_id, skeleton.name).wearer == "interlocutor"
