"""ELAN, TextGrid and COCO of one simulated session, each read back by another library."""

import io
import json
import warnings
import zipfile
from contextlib import chdir, closing, redirect_stdout
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import parselmouth
import pytest
import soundfile
from PIL import Image
from pycocotools.coco import COCO

from deixis.errors import ConflictError
from deixis.models import Topic
from deixis_server.annotation.references.labels import StoredLabels, StoredReference
from deixis_server.annotation.references.models import FoundPhrases
from deixis_server.datasets.imports.transcripts.store import store_transcript
from deixis_server.formats import coco
from deixis_server.formats.elan import writer as elan_writer
from deixis_server.formats.textgrid import writer as textgrid_writer
from deixis_server.formats.transcripts.models import Options
from deixis_server.formats.transcripts.reader import read_transcript
from deixis_server.session.model import Session
from deixis_server.session.transcript import transcript
from deixis_server.storage import alignments, transcripts, utterance_labels
from deixis_server.storage.alignments import StoredAlignment, StoredWord
from deixis_server.storage.database import Database
from deixis_server.storage.transcripts import AudioSource, Revision, StoredUtterance
from tests.support.bench import Bench, Playback
from tests.support.processes import until
from tests.support.shared_data import ROOT
from tests.support.staged import Standing, at, engine_on, finished, hall
from tests.support.transcript_files import by_praat

with warnings.catch_warnings():
    # Compiling speach's LaTeX writer warns, unless its installer has done that already.
    warnings.filterwarnings("ignore", "invalid escape sequence")
    from speach import elan as speach

RATE_HZ = 16_000
# Far more than a real card's, so that 8 s show what an hour would.
CARD_PPM = 400
# The bench starts a session 5 ms before its second step.
START_S = 0.995
CLICKS_S = {"main": (0.5, 7.5), "interlocutor": (4.0,)}
AWKWARD = 'so\x0b<b>&"süß"\x01 😀'
# Speaker, start, end, text and the words' edges.
SAID = [
    ("main", 1, 3, "the top of the cube", (1, 1.2, 1.6, 1.8, 2, 3)),
    ("main", 2.5, 3.5, "and that sofa", (2.4, 2.8, 2.8, 3.6)),
    ("interlocutor", 4, 5, AWKWARD, ()),
    ("other", 5.2, 5.8, "mind it", (5.2, 5.5, 5.8)),
    ("main", 6, 6.5, "", ()),
]
# Of each chunk: phrase, first word, word after the last, referents, state.
REFERRING = {
    0: [
        ("the top of the cube", 0, 5, ("Cube",), "verified"),
        ("the cube", 3, 5, ("Cube", "Wall"), "proposed"),
    ],
    1: [("that sofa", 1, 3, ("Sofa",), "proposed")],
    3: [("it", 1, 2, ("Cube",), "proposed")],
}
CREDITS = {
    "verified": {"author_kind": "annotator", "author": "Label Studio user 3"},
    "proposed": {"author_kind": "rule", "author": "ranker"},
}


def frame(session_s):
    return round((START_S + session_s) * RATE_HZ * (1 + CARD_PPM / 1e6))


def clicks():
    sound = np.zeros((12 * RATE_HZ, 3), np.int16)
    sound[:, 1] = 9000  # Nobody's: it stands for timecode.
    for channel, times_s in zip((0, 2), CLICKS_S.values(), strict=True):
        for time_s in times_s:
            sound[frame(time_s) - 8 : frame(time_s) + 9, channel] = 20_000 * np.hanning(17)
    return sound


def record(bench):
    card = Playback(clicks(), RATE_HZ, ("main", None, "interlocutor"), ppm=CARD_PPM)
    bench.add_agent("audio", card)
    engine = engine_on(bench)
    engine.room = hall(mocap_origin=at(1, 0, 0, 180))
    engine.gaze = lambda time_s: (0, 0, -1) if time_s < START_S + 3 else (0.6, 0, -0.8)
    body = bench.add_agent("mocap", Standing("main", at(1, 0, 0))).device
    bench.run(1)
    session = bench.start("Küche / 1")
    bench.run(2)
    for label in ("door\x07 slams", "cough"):
        bench.submit(lambda ingest, now, label=label: ingest.mark(session, now, label))
    bench.run(4.6)
    card.silent = body.silent = True
    bench.run(0.4)
    card.silent = body.silent = False
    bench.run(1)
    return finished(bench, session)


def annotate(recording):
    (stream,) = [s for s in recording.timeline.streams if s.description.kind == "audio"]
    to_frame = stream.clock_segments[0].map.inverse()
    with recording.database.write() as tx:
        for number, (speaker, start_s, end_s, text, edges_s) in enumerate(SAID):
            channel = 2 * (speaker == "interlocutor")
            source = AudioSource(
                recording.session.id, stream.id, stream.clock_segments[0].run, channel
            )
            first, end, *edges = (to_frame.at(round(s * 1e9)) for s in (start_s, end_s, *edges_s))
            heard = Revision(
                first, end, "speech" if text else "laughter", speaker, text, "model", "m"
            )
            transcripts.add_utterance(
                tx, StoredUtterance(f"c{number}", source, f"r{number}", (heard,))
            )
            if not edges:
                continue
            pairs = zip(text.split(), pairwise(edges), strict=True)
            words = tuple(StoredWord(word, a, b, estimated=a == b) for word, (a, b) in pairs)
            alignments.save(tx, f"c{number}", StoredAlignment(first, end, text, "m", words, ""))
            references = [
                StoredReference(
                    **CREDITS[state],
                    id=f"{place}",
                    start=text.rindex(phrase),
                    end=text.rindex(phrase) + len(phrase),
                    category="partitive" if "top" in phrase else "full",
                    multiple=len(referents) > 1,
                    referents=referents,
                    state=state,
                    start_frame=edges[since],
                    end_frame=edges[before],
                    estimated=False,
                    pixels=None,
                    candidates=(),
                    notes=(),
                )
                for place, (phrase, since, before, referents, state) in enumerate(REFERRING[number])
            ]
            made = StoredLabels(
                basis="",
                text=text,
                speaker=speaker,
                reader="",
                reading=FoundPhrases(phrases=(), **CREDITS["proposed"]),
                topic=Topic(text="", **CREDITS["proposed"]),
                references=references,
            )
            utterance_labels.save(tx, source.session_id, f"c{number}", made.model_dump(mode="json"))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('hub')}/deixis.sqlite")) as database:
        made = record(Bench(database))
        annotate(made.recording)
        yield made


def written(module, scene, folder):
    module.write(Session(scene.recording), folder, lambda share, detail="": None)
    return folder


@pytest.fixture(scope="module")
def eaf(scene, tmp_path_factory):
    return written(elan_writer, scene, tmp_path_factory.mktemp("elan")) / "Kuche-1-take1.eaf"


@pytest.fixture(scope="module")
def grid(scene, tmp_path_factory):
    return (
        written(textgrid_writer, scene, tmp_path_factory.mktemp("praat")) / "Kuche-1-take1.TextGrid"
    )


def by_speach(path):
    return {
        tier.ID: [(each.from_ts.sec, each.to_ts.sec, each.text) for each in tier]
        for tier in speach.read_eaf(path)
    }


@pytest.fixture(scope="module", params=["elan", "textgrid"])
def export(request, eaf, grid):
    """Its path, and its tiers as the other library reads them."""
    return (eaf, by_speach(eaf)) if request.param == "elan" else (grid, by_praat(grid))


def rows(*expected, within_s=0.0011):
    return [
        (pytest.approx(start, abs=within_s), pytest.approx(end, abs=within_s), text)
        for start, end, text in expected
    ]


def test_chunks_and_words_are_on_their_speakers_tiers(export):
    _, tiers = export
    assert tiers["main - chunks"] == rows((1, 3, "the top of the cube"), (6, 6.5, "[laughter]"))
    assert tiers["main - words"] == rows(
        (1, 1.2, "the"), (1.2, 1.6, "top"), (1.6, 1.8, "of"), (1.8, 2, "the"), (2, 3, "cube")
    )
    assert tiers["interlocutor - chunks"] == rows((4, 5, 'so <b>&"süß" 😀'))
    assert tiers["interlocutor - words"] == []
    assert tiers["other - words"] == rows((5.2, 5.5, "mind"), (5.5, 5.8, "it"))


def test_an_overlapping_chunk_takes_further_tiers_and_holds_its_words(export):
    _, tiers = export
    assert tiers["main - chunks (2)"] == rows((2.5, 3.5, "and that sofa"))
    assert tiers["main - words (2)"] == rows(
        (2.5, 2.8, "and"), (2.8, 2.8, "that"), (2.8, 3.5, "sofa")
    )
    assert tiers["main - estimates (2)"] == rows((2.8, 2.8, "that"))


def test_references_nest_on_tiers_of_their_own_with_referents_and_credit(export):
    _, tiers = export
    parts = ("references", "referents", "categories", "reference states")
    verified, proposed = "verified (annotator: Label Studio user 3)", "proposed (rule: ranker)"
    for lane, span, texts in [
        ("", (1, 3), ("the top of the cube", "Cube", "partitive", verified)),
        (" (2)", (1.8, 3), ("the cube", "Cube; Wall", "full", proposed)),
        (" (3)", (2.8, 3.5), ("that sofa", "Sofa", "full", proposed)),
    ]:
        found = [tiers[f"main - {part}{lane}"] for part in parts]
        assert found == [rows((*span, text)) for text in texts]


def test_targets_markers_and_gaps_have_their_times(export):
    path, tiers = export
    assert tiers["main - gaze"] == rows((0, 3, "Cube"), (3, 8, "Wall"), within_s=0.02)
    for side, target in (("left", "Painting"), ("right", "Sofa")):
        lost = "mocap/skeleton/main: The device counted frames that never reached the agent."
        unknown = (6.6, 7, f"[unknown] {lost}")
        around_the_gap = rows((0, 6.6, target), unknown, (7, 8, target), within_s=0.02)
        assert tiers[f"main - pointing, {side} arm"] == around_the_gap
    length_s = 0.1 if path.suffix == ".eaf" else 0
    markers = sorted(tiers["markers"] + tiers["markers (2)"], key=lambda row: row[2])
    assert markers == rows((2, 2 + length_s, "cough"), (2, 2 + length_s, "door slams"))
    ((start_s, end_s, cause),) = tiers["gaps - audio/microphones"]
    assert (start_s, end_s) == pytest.approx((6.605, 7.005), abs=0.002)
    assert cause.startswith("frames_lost: ")


def test_the_sound_has_a_channel_for_each_speaker_and_no_drift(export):
    (path,) = export[0].parent.glob("*.wav")
    assert soundfile.info(path).subtype == "PCM_16"
    sound = parselmouth.Sound(str(path))
    assert (sound.n_channels, sound.duration) == (2, pytest.approx(8, abs=1e-3))
    for channel, times_s in zip(sound.values, CLICKS_S.values(), strict=True):
        loud = np.flatnonzero(channel > 0.5)
        peaks = [run.mean() for run in np.split(loud, np.flatnonzero(np.diff(loud) > 1) + 1)]
        # As recorded, the last would be 3 ms late.
        assert np.array(peaks) / RATE_HZ == pytest.approx(times_s, abs=0.0004)


def test_the_eaf_keeps_elans_rules_and_links_its_sound(eaf):
    document = speach.read_eaf(eaf)
    assert (eaf.parent / document.relative_media_url).is_file()
    assert (document.mime_type, document.time_units) == ("audio/x-wav", "milliseconds")
    for tier in document:
        spans = [(each.from_ts.value, each.to_ts.value) for each in tier]
        assert all(start < end for start, end in spans)
        assert all(one[1] <= following[0] for one, following in pairwise(spans))
        assert (tier.parent is None) == (tier.linguistic_type.stereotype is None)
        if tier.parent is not None:
            around = [(each.from_ts.value, each.to_ts.value) for each in tier.parent]
            assert all(any(a <= start and end <= b for a, b in around) for start, end in spans)
            assert tier.participant == tier.parent.participant
    root = ElementTree.parse(eaf).getroot()
    slots_ms = [int(slot.get("TIME_VALUE")) for slot in root.iter("TIME_SLOT")]
    ids = [int(each.get("ANNOTATION_ID")[1:]) for each in root.iterfind("TIER/ANNOTATION/*")]
    assert slots_ms == sorted(slots_ms)
    assert len(set(ids)) == len(ids)
    assert int(root.findtext("HEADER/PROPERTY[@NAME='lastUsedAnnotationId']")) == max(ids)


def test_an_export_imports_into_another_session(export, sqlite):
    bench = Bench(sqlite)
    bench.add_agent(device=Playback(clicks(), RATE_HZ, ("interlocutor", None, "main")))
    bench.run(1)
    session = bench.start()
    bench.run(8, steps_per_commit=10)
    recording, options = bench.finish(session), Options()

    store_transcript(recording, read_transcript(export[0], options), options)

    segments = transcript(recording).segments
    assert [(s.speaker, s.channel, s.kind) for s in segments] == [
        ("main", 2, "speech"),
        ("main", 2, "speech"),
        ("interlocutor", 0, "speech"),
        ("other", 2, "speech"),
        ("main", 2, "laughter"),
    ]
    expected = [(a, b, " ".join(text.replace("\x01", "").split())) for _, a, b, text, _ in SAID]
    assert [(s.start, s.end, s.text) for s in segments] == rows(*expected)
    assert [(w.start, w.end, w.word) for w in segments[1].words] == rows(
        (2.5, 2.8, "and"), (2.8, 2.8, "that"), (2.8, 3.5, "sofa")
    )
    assert [word.estimated for word in segments[1].words] == [False, True, False]


@pytest.mark.parametrize("module", [elan_writer, textgrid_writer, coco])
def test_a_session_with_nothing_for_the_format_is_refused(sqlite, tmp_path, module):
    bench = Bench(sqlite)
    bench.add_agent()
    bench.run(1)
    session = bench.start()
    bench.run(1)
    with pytest.raises(ConflictError, match=r"take has no (audio|references)"):
        written(module, finished(bench, session), tmp_path)


def decoded(segmentation):
    """COCO's counts: 5 bits a character, each after the third less the one two before it."""
    counts, value, shift = [], 0, 0
    for code in (ord(character) - 48 for character in segmentation["counts"]):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if not code & 0x20:
            value -= (1 << shift) * bool(code & 0x10)
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    height, width = segmentation["size"]
    return np.repeat(np.arange(len(counts)) % 2, counts).reshape(width, height).T > 0


# pycocotools' own `decode` calls NumPy in a way that NumPy 2 deprecates.
@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_coco_from_a_hub_has_the_hubs_views_and_masks(scene, start_hub, tmp_path):
    hub, session = start_hub(scene.recording.database.url), scene.recording.session.id
    build = hub.http.post(f"/sessions/{session}/exports", json={"format": "coco"}).json()["id"]
    until(lambda: hub.get(f"/builds/{build}")["state"] in ("done", "failed"), timeout_s=200)
    packed = hub.http.get(f"/builds/{build}/file").raise_for_status().content
    zipfile.ZipFile(io.BytesIO(packed)).extractall(tmp_path)

    def hubs(reference, name):
        reply = hub.http.get(f"/sessions/{session}/references/{reference['id']}/{name}")
        return np.array(Image.open(io.BytesIO(reply.raise_for_status().content)))

    dataset = COCO(tmp_path / "annotations.json")
    *viewed, unseen = dataset.dataset["references"]
    assert [
        (r["phrase"], r["utterance"][slice(*r["span"])], r["state"], r["author"]) for r in viewed
    ] == [
        ("the top of the cube", "the top of the cube", "verified", "Label Studio user 3"),
        ("the cube", "the cube", "proposed", "ranker"),
        ("that sofa", "that sofa", "proposed", "ranker"),
    ]
    assert (viewed[1]["start"], viewed[1]["end"]) == pytest.approx((1.8, 3), abs=1e-4)
    assert (unseen["image_id"], unseen["no_view"]) == (
        None,
        "'other' is neither main nor interlocutor.",
    )
    meant = [dataset.loadAnns(each["annotation_ids"]) for each in viewed]
    assert [[dataset.cats[a["category_id"]]["name"] for a in own] for own in meant] == [
        ["Cube"],
        ["Cube", "Wall"],
        [],
    ]
    assert viewed[2]["referents"] == [{"name": "Sofa", "annotation_id": None}]
    for reference, own, time_s in zip(viewed, meant, (2, 2.4, 3.2), strict=True):
        image = dataset.imgs[reference["image_id"]]
        assert image["time_s"] == pytest.approx(time_s, abs=1e-4)
        with Image.open(tmp_path / "images" / image["file_name"]) as picture:
            assert np.array_equal(picture, hubs(reference, "view.png"))
        union = np.zeros((image["height"], image["width"]), bool)
        for annotation in own:
            assert annotation["image_id"] == image["id"]
            union |= decoded(annotation["segmentation"])
        assert np.array_equal(union * 255, hubs(reference, "mask.png"))
    for annotation in dataset.anns.values():
        mask = decoded(annotation["segmentation"])
        assert np.array_equal(mask, dataset.annToMask(annotation))
        ys, xs = np.nonzero(mask)
        assert annotation["bbox"] == [xs.min(), ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1]
        assert annotation["area"] == len(xs)
    # The cube's near face is 0.4 m wide and 1.8 m off, in 60 degrees over 480 pixels.
    assert meant[0][0]["bbox"] == pytest.approx([274, 194, 92, 92], abs=1)
    assert json.loads((tmp_path / "annotations.json").read_text("ascii"))["info"]["units"]

    page = (ROOT / "docs" / "annotation-files.md").read_text("utf-8")
    with chdir(tmp_path), redirect_stdout(io.StringIO()) as printed:
        exec(page.split("```python")[1].split("```")[0], {})
    assert "the cube proposed 2 2\n" in printed.getvalue()
