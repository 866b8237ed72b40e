"""Sending transcript tasks to a real Label Studio, and reading the answers."""

import io
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
import soundfile
from label_studio_sdk.label_interface import LabelInterface

from deixis.errors import UnavailableError
from deixis_server.annotation.label_studio import transcript_form, transcript_planning
from deixis_server.annotation.label_studio.client import LabelStudio
from deixis_server.annotation.label_studio.transcript_exchange import TranscriptExchange
from deixis_server.annotation.progress import list_tasks
from deixis_server.session.transcript import transcript
from deixis_server.storage import speech_jobs, transcripts
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource, RecognisedWord, Revision, StoredUtterance
from tests.support.annotating import Annotator, log_in, region, start_labelling, worker_settings
from tests.support.bench import Bench, Playback
from tests.support.processes import free_port, until
from tests.tiers import long

RATE_HZ = 8000
TEXTS = ["um the sofa", "<b>$5</b> 👩‍👩‍👧 it is", "over there", "yeah"]


class Lab:
    """A stored session of float audio with `count` tasks. The first has four chunks, a second
    long, at 1, 3, 5 and 7 s; its clip starts with the session."""

    def __init__(self, database, label_studio, count=2, name="<i>$tour</i>"):
        self.database = database
        self.label_studio = label_studio
        self.bench = bench = Bench(database)
        length_s = 12 + 10 * count
        tone = np.sin(np.arange(length_s * RATE_HZ, dtype=np.float32) / 3)[:, None] * [[0.05, 0]]
        bench.add_agent(device=Playback(tone.astype(np.float32), RATE_HZ, ("main", "interlocutor")))
        self.session = bench.start(name)
        bench.run(length_s, steps_per_commit=10)
        recording = bench.finish(self.session)
        stream = recording.timeline.streams[0]
        source = AudioSource(self.session, stream.id, stream.clock_segments[0].run, 0)
        starts_s = [1, 3, 5, 7, *range(17, 7 + 10 * count, 10)]
        with database.write() as tx:
            transcripts.mark_heard(tx, source, 0, length_s * RATE_HZ)
            for number, start_s in enumerate(starts_s):
                start, end, text = start_s * RATE_HZ, (start_s + 1) * RATE_HZ, TEXTS[number % 4]
                words = (RecognisedWord(text, start, end),)
                revision = Revision(
                    start, end, "speech", "main", text, "model", f"m{number}", words
                )
                transcripts.add_utterance(
                    tx,
                    StoredUtterance(f"{self.session}{number}", source, f"r{number}", (revision,)),
                )
            transcript_planning.plan_tasks(tx, recording)
            speech_jobs.queue(tx, self.session, recording.session.revision)
            speech_jobs.finish(tx, self.session)
        self.remote = LabelStudio(label_studio.url, label_studio.token)
        self.annotator = Annotator(label_studio)
        self.project = self.remote.ensure_project(database.id)
        self.exchange = self.new_exchange()

    def close(self):
        self.remote.close()
        self.annotator.close()

    def new_exchange(self, remote=None, hub_url="http://127.0.0.1:1", **options):
        return TranscriptExchange(
            self.bench.sessions(), remote or self.remote, self.project, hub_url, **options
        )

    def tasks(self):
        return self.annotator.tasks(self.project)

    def states(self):
        return [task.state for task in list_tasks(self.database, self.session)]

    def transcript(self):
        return transcript(self.bench.open(self.session))

    def texts(self):
        return [segment.text for segment in self.transcript().segments]


@pytest.fixture
def new_lab(postgres, label_studio):
    labs = []

    def make(**options):
        labs.append(Lab(Database(postgres.new_database()), label_studio, **options))
        return labs[-1]

    yield make
    for lab in labs:
        lab.close()
        lab.database.close()


@pytest.fixture
def lab(new_lab):
    made = new_lab()
    made.exchange.push()
    made.exchange.pull()
    return made


@contextmanager
def gateway(label_studio, on_import):
    """A proxy that answers imports with 504. `on_import` gets a function that forwards one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {
                name: self.headers.get(name, "") for name in ("Authorization", "Content-Type")
            }

            def forward():
                url = label_studio.url + self.path
                return httpx.request(self.command, url, content=body, headers=headers, timeout=60)

            if "/import" in self.path:
                on_import(forward)
                reply = httpx.Response(504, text="<h1>Gateway time-out</h1>")
            else:
                reply = forward()
            self.send_response(reply.status_code)
            self.end_headers()
            self.wfile.write(reply.content)

        do_POST = do_GET  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            with closing(LabelStudio(url, label_studio.token)) as remote:
                yield remote
        finally:
            server.shutdown()


def test_tasks_arrive_once_with_predictions_that_fit_the_form(lab):
    lab.new_exchange().push()
    first, second = lab.tasks()
    assert lab.states() == ["open", "open"]
    assert lab.remote.ensure_project(lab.database.id) == lab.project
    assert first["data"]["title"] == "<i>$tour</i>, take 1, at 0:00. Microphone: main"
    assert second["data"]["context"].splitlines()[1:] == ["main: yeah", "main: [region 1]"]
    prediction = lab.annotator.prefill(first)
    assert (
        LabelInterface(transcript_form.LABEL_CONFIG).validate_prediction(
            prediction, return_errors=True
        )
        == []
    )
    assert prediction["result"] == [
        part
        for n, text in enumerate(TEXTS)
        for part in region(f"r{n}", 2 * n + 1, 2 * n + 2, "speech", text, "main")
    ]
    # Different models made the two, and both must open filled.
    version = lab.annotator.http.get(f"/projects/{lab.project}").json()["model_version"]
    assert {lab.annotator.prefill(task)["model_version"] for task in (first, second)} == {version}
    assert first["data"]["asr_model"] != second["data"]["asr_model"]


def test_an_import_whose_answer_is_lost_makes_no_duplicate(new_lab):
    lab = new_lab()
    with (
        gateway(lab.label_studio, lambda forward: forward()) as remote,
        pytest.raises(UnavailableError, match="504"),
    ):
        lab.new_exchange(remote).push()
    assert (lab.states(), len(lab.tasks())) == (["unsent", "unsent"], 2)
    lab.new_exchange(resend_after_ns=0).push()
    assert (lab.states(), len(lab.tasks())) == (["open", "open"], 2)


def test_an_import_still_on_its_way_is_waited_for_and_a_very_late_one_is_undone(new_lab):
    lab, held = new_lab(), []
    with gateway(lab.label_studio, held.append) as remote, pytest.raises(UnavailableError):
        lab.new_exchange(remote).push()
    lab.exchange.push()
    assert lab.tasks() == []
    lab.new_exchange(resend_after_ns=0).push()
    (forward,) = held
    forward()
    *_, late_copy, _ = lab.tasks()
    lab.annotator.submit(late_copy, region("r0", 1, 2, text="on the copy"))
    lab.exchange.pull()
    assert (len(lab.tasks()), lab.states(), lab.texts()[0]) == (
        2,
        ["corrected", "open"],
        "on the copy",
    )


@pytest.mark.long
@pytest.mark.parametrize("count", [102, long(205)])
def test_more_than_a_page_of_tasks_goes_out_and_comes_back_in_order(new_lab, count):
    lab = new_lab(count=count)
    lab.exchange.push()
    remote_tasks = lab.tasks()
    assert [t["data"]["hub_key"] for t in remote_tasks] == [
        t.id for t in list_tasks(lab.database, lab.session)
    ]
    lab.annotator.submit(remote_tasks[-1], region(f"r{count + 2}", 1, 2, text="the last"))
    lab.exchange.pull(everything=True)
    assert (lab.states(), lab.texts()[-1]) == (["open"] * (count - 1) + ["corrected"], "the last")


def test_moved_split_added_and_deleted_regions_become_revisions(lab):
    task = lab.tasks()[0]
    result = region("r0", 0.5, 2.25, text="um, the\r\n sofa 👩‍👩‍👧", speaker="interlocutor")
    result += region("r1", 3, 3.5, text="five") + region(
        "r3", 7.0004, 8, text="yeah", speaker="main"
    )
    result += region("half", 3.5, 4, text="it is") + region("new", 2.4, 2.9, "laughter")
    annotation = lab.annotator.submit(task, result)
    for everything in (False, True):
        lab.exchange.pull(everything=everything)
    got = lab.transcript()
    moved, added, shortened, split, confirmed, untouched = got.segments
    assert [
        (round(s.start, 1), round(s.end, 1), s.kind, s.speaker, s.text, s.asr_text)
        for s in got.segments[:4]
    ] == [
        (0.5, 2.3, "speech", "interlocutor", "um, the sofa 👩‍👩‍👧", TEXTS[0]),
        (2.4, 2.9, "laughter", "main", "", None),
        (3.0, 3.5, "speech", "main", "five", TEXTS[1]),
        (3.5, 4.0, "speech", "main", "it is", None),
    ]
    assert (moved.frames, moved.words) == ((4000, 18_000), [])
    assert [revision.author_kind for revision in moved.revisions] == ["model", "annotator"]
    assert (split.split_from, added.split_from) == (shortened.id, None)
    assert (confirmed.corrected, confirmed.frames, len(confirmed.words)) == (
        True,
        (56_000, 64_000),
        1,
    )
    assert (untouched.corrected, [s.asr_text for s in got.deleted]) == (False, [TEXTS[2]])

    result[1]["value"]["text"] = ["um, the couch"]
    lab.annotator.http.patch(
        f"/annotations/{annotation}/", json={"result": result}
    ).raise_for_status()
    lab.exchange.pull()
    revised, *others = lab.transcript().segments
    assert [r.text for r in revised.revisions] == [TEXTS[0], moved.text, "um, the couch"]
    assert others == got.segments[1:]

    lab.annotator.http.delete(f"/annotations/{annotation}/").raise_for_status()
    lab.exchange.pull()
    assert (lab.states()[0], lab.texts()[:4]) == ("open", TEXTS)
    assert not any(segment.corrected for segment in lab.transcript().segments)


def test_a_skip_is_shown_and_never_taken(lab):
    task, before = lab.tasks()[0], lab.transcript().segments
    lab.annotator.submit(task, region("r0", 1, 2, text="half typed"), was_cancelled=True)
    lab.exchange.pull()
    assert (lab.states()[0], list_tasks(lab.database, lab.session)[0].detail[:10]) == (
        "skipped",
        "Skipped by",
    )
    assert [s.revisions for s in lab.transcript().segments] == [s.revisions for s in before]
    lab.annotator.submit(task, region("r0", 1, 2, text="done after all"))
    lab.exchange.pull()
    assert (lab.states()[0], lab.texts()[0]) == ("corrected", "done after all")


def test_invalid_annotations_are_shown_with_their_fault_and_never_taken(lab):
    task, good = lab.tasks()[0], region("r1", 3, 4, text="fine")
    for result, fault in [
        (good + region("r0", 2, 1, text="x"), "runs from 2 to 1 s"),
        (good + region("r0", 1, 99, text="x"), "in a clip of 16.00 s"),
        (good + region("r0", 1, 2, "music"), "'speech', 'laughter' or 'noise'"),
        (good + region("r0", 1, 2, None, "x"), "not labelled"),
        (good + region("r0", 1, 2, speaker="nobody"), "'nobody' is not a speaker"),
        ([*good, {"junk": True}], "Field required"),
        ([], "opened without its regions"),
    ]:
        lab.annotator.submit(task, result)
        lab.exchange.pull()
        status = list_tasks(lab.database, lab.session)[0]
        assert (status.state, lab.texts()[:4]) == ("invalid", TEXTS)
        assert fault in status.detail
    lab.annotator.submit(task, [], parent_prediction=lab.annotator.prefill(task)["id"])
    lab.exchange.pull()
    assert (lab.states()[0], len(lab.transcript().deleted)) == ("corrected", 4)


def test_a_deleted_project_loses_no_correction_and_open_tasks_are_sent_again(lab):
    lab.annotator.submit(lab.tasks()[0], region("r0", 1, 2, text="kept"))
    lab.exchange.pull()
    lab.annotator.http.delete(f"/projects/{lab.project}/").raise_for_status()
    with pytest.raises(UnavailableError, match="404"):
        lab.exchange.pull()
    lab.project = lab.remote.ensure_project(lab.database.id)
    exchange = lab.new_exchange()
    exchange.pull(everything=True)
    exchange.push()
    assert (lab.states(), lab.texts()[0], len(lab.tasks())) == (["corrected", "open"], "kept", 1)


def test_a_reused_task_id_does_not_bring_anothers_correction(lab):
    gone = lab.tasks()[1]
    lab.annotator.http.delete(f"/tasks/{gone['id']}/").raise_for_status()
    (reused,) = lab.remote.import_tasks(
        lab.project, [{"data": gone["data"] | {"hub_key": "theirs"}}]
    )
    lab.annotator.submit({"id": reused}, region("r4", 1, 2, text="not ours"))
    lab.exchange.pull(everything=True)
    assert (lab.states(), "not ours" in lab.texts()) == (["open", "unsent"], False)


def test_links_follow_a_hub_that_has_moved(lab):
    lab.new_exchange(hub_url="http://127.0.0.9:8420").pull()
    assert all(t["data"]["audio"].startswith("http://127.0.0.9:8420/media/") for t in lab.tasks())


@pytest.mark.filterwarnings("ignore:The `parse_obj` method:DeprecationWarning:label_studio_sdk")
def test_both_kinds_of_token_work_and_a_wrong_one_says_which_to_use(lab):
    personal = lab.annotator.http.post("/token/").raise_for_status().json()["token"]
    with closing(LabelStudio(lab.label_studio.url, personal)) as remote:
        assert len(remote.tasks(lab.project)) == 2
    with (
        closing(LabelStudio(lab.label_studio.url, "0" * 40)) as remote,
        pytest.raises(UnavailableError, match="personal access token"),
    ):
        remote.tasks(lab.project)


def test_a_webhook_to_a_dotless_host_is_explained_and_is_no_failure(new_lab):
    lab = new_lab()  # Nothing happens in its project, so no hook is ever called.
    assert "dot" in lab.remote.ensure_webhook(lab.project, "http://hub:8420/hook", {"A": "b"})
    for _ in range(2):
        assert (
            lab.remote.ensure_webhook(lab.project, "http://hub.internal:8420/hook", {"A": "b"})
            is None
        )
    assert len(lab.annotator.http.get("/webhooks/", params={"project": lab.project}).json()) == 1


@pytest.mark.long
@pytest.mark.timeout(300)
def test_an_outage_of_label_studio_or_of_the_hub_loses_nothing(new_lab, start_hub, tiny_whisper):
    lab = new_lab()
    hub = start_hub(lab.database.url)

    def label_studio_status():
        return hub.get("/services")["services"][1]

    away = hub.worker(
        **worker_settings(
            lab.label_studio, DEIXIS_LABEL_STUDIO_URL=f"http://127.0.0.1:{free_port()}"
        ),
        **tiny_whisper,
    )
    until(lambda: "does not answer" in label_studio_status()["message"])
    assert hub.progress(lab.session)["tasks"]["unsent"] == 2
    away.terminate()
    away.wait()

    hub.worker(**worker_settings(lab.label_studio, DEIXIS_POLL_INTERVAL_S="2"), **tiny_whisper)
    until(lambda: lab.states() == ["open", "open"])
    hub.kill()  # So the webhook is lost.
    lab.annotator.submit(lab.tasks()[0], region("r0", 1, 2, text="by polling"))
    until(lambda: lab.texts()[0] == "by polling")


@pytest.mark.timeout(300)
def test_an_annotator_on_another_origin_hears_sees_and_corrects(
    new_lab, start_hub, page, tiny_whisper
):
    lab = new_lab()
    hub = start_hub(lab.database.url, host="127.0.0.2")
    hub.worker(**worker_settings(lab.label_studio, DEIXIS_POLL_INTERVAL_S="3600"), **tiny_whisper)
    until(lambda: lab.states() == ["open", "open"])
    link = lab.tasks()[0]["data"]["audio"]
    whole, part = httpx.get(link), httpx.get(link, headers={"Range": "bytes=100-199"})
    assert link.startswith(hub.url)
    assert (part.status_code, part.content) == (206, whole.content[100:200])
    info = soundfile.info(io.BytesIO(whole.content))
    assert (info.subtype, info.channels, info.duration) == ("PCM_16", 1, 16)
    assert httpx.get(link[:-4]).status_code == 401

    # Links outlast the hub's process and its cache.
    hub.kill()
    for path in (hub.folder / "data/cache").rglob("*.wav"):
        path.unlink()
    hub.start()
    log_in(page, lab.label_studio)
    start_labelling(page, hub.get("/services")["transcripts_url"])
    boxes = page.locator(".lsf-outliner textarea")
    until(lambda: [box.input_value() for box in boxes.all()] == TEXTS)
    until(lambda: page.locator(".lsf-time-box__input-time").last.input_value() == "00:00:16:000")
    assert page.get_by_text("<i>$tour</i>, take 1").is_visible()

    # Draw a laugh in the first second, and correct a text.
    page.locator(".lsf-label", has_text="laughter").click()
    wave = page.locator("#waveform-layer-main").bounding_box()
    page.mouse.move(wave["x"] + 0.01 * wave["width"], wave["y"] + wave["height"] / 2)
    page.mouse.down()
    page.mouse.move(wave["x"] + 0.05 * wave["width"], wave["y"] + wave["height"] / 2, steps=5)
    page.mouse.up()
    boxes.first.fill("um, the green sofa")
    page.get_by_role("button", name="Submit current annotation").click()
    until(lambda: lab.states()[0] == "corrected")  # Only the webhook can bring it this soon.
    laugh, *spoken = lab.transcript().segments[:5]
    assert (laugh.kind, laugh.start, laugh.end) == (
        "laughter",
        pytest.approx(0.16, abs=0.05),
        pytest.approx(0.8, abs=0.05),
    )
    assert [segment.text for segment in spoken] == ["um, the green sofa", *TEXTS[1:]]

    until(lambda: boxes.count() == 1)
    page.get_by_role("button", name="skip-task").click()
    until(lambda: lab.states() == ["corrected", "skipped"])
