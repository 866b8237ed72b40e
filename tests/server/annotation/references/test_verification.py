"""Proposals, their tasks in a real Label Studio, and what becomes of verified labels."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
from label_studio_sdk.label_interface import LabelInterface

from deixis_server.annotation.label_studio import reference_answers, reference_form
from deixis_server.scenes.rooms.library import Library, RoomAmendment
from deixis_server.session.cache import Cache
from deixis_server.session.transcript import transcript
from deixis_server.storage import reference_tasks, transcripts
from deixis_server.storage.database import Database
from tests.support.annotating import invite
from tests.support.referring import RATE_HZ, Talk, Verifying, changed, span
from tests.tiers import postgres_first

pytestmark = pytest.mark.timeout(300)

TWO = "I like the sofa, and the painting is new"
BOTH = [("the sofa", "full", ["Sofa"]), ("the painting", "full", ["Painting"])]


@pytest.fixture
def new_lab(postgres, label_studio, aligner):
    with ExitStack() as stack:

        def make(*texts, corrected=True, **options):
            database = stack.enter_context(closing(Database(postgres.new_database())))
            talk = Talk(database, texts, aligner, **options)
            for number in range(len(texts) if corrected else 0):
                talk.correct(number)
            lab = stack.enter_context(closing(Verifying(talk, label_studio)))
            lab.sync()
            return talk, lab

        yield make


def in_state(state, labels=BOTH):
    return [(*each, state) for each in labels]


@postgres_first
def test_every_utterance_gets_word_times_a_topic_and_proposals_once(database, aligner):
    talk = Talk(database, [TWO, "and that one is 25 years old", "word " * 200], aligner)
    assert [talk.work(), talk.work()] == [True, False]
    first, second, _ = talk.utterances()
    assert talk.labels() == in_state("proposed")
    assert (first.topic.text, first.topic.author_kind, first.corrected) == ("Sofa", "rule", False)
    assert [each.referents[0].in_view for each in first.references] == [False, False]
    (one,) = second.references
    assert (one.category, one.referents[0].name) == ("pronominal", "Cube")
    assert (one.referents[0].in_view, "gaze" in one.candidates[0].evidence) == (True, True)

    segments = transcript(talk.bench.open(talk.session)).segments
    assert [[w.word for w in s.words] for s in segments] == [s.text.split() for s in segments]
    assert (one.start, one.end) == (segments[1].words[1].start, segments[1].words[2].end)
    assert one.midpoint == pytest.approx((one.start + one.end) / 2, abs=1e-4)
    assert segments[2].alignment_problem
    assert all(word.estimated for word in segments[2].words)
    assert talk.tasks() == []


def test_a_models_replies_about_a_session_lie_in_its_cache(sqlite, aligner, endpoint, tmp_path):
    endpoint.says('{"topic": "sofa"}', '{"phrases": []}')
    data = tmp_path / "worker"
    talk = Talk(sqlite, [TWO], aligner, data=data, llm_url=endpoint.url, llm_model="tiny")
    talk.work()
    assert ["the painting" in path.read_text() for path in data.rglob("*.json")] == [True] * 2
    Cache(sqlite, data).purge(talk.session)
    assert list(data.rglob("*.json")) == []


def test_tasks_wait_for_their_transcript_and_come_in_spoken_order(new_lab):
    texts = [f"this is the sofa {word}" for word in ["ab", "cd", "ef", "gh", "ij"]]
    talk, lab = new_lab(*texts, "yeah", corrected=False)
    talk.correct(4)
    talk.correct(5)
    lab.sync()
    assert ([each.state for each in talk.tasks()], lab.tasks()) == (["unsent"], [])
    for number in (2, 0, 1, 3):
        talk.correct(number)
    lab.exchange.push()
    assert lab.tasks() == []
    lab.sync()
    assert [each["data"]["text"] for each in lab.tasks()] == texts
    assert lab.tasks()[2]["data"]["earlier"].splitlines()[1:3] == [f"main: {t}" for t in texts[:2]]
    form = LabelInterface(reference_form.LABEL_CONFIG)
    filled = {part["from_name"] for part in lab.prefill()}
    assert filled == {control.name for control in form.controls}  # "ab" is taken for a name.


def test_a_transcript_left_open_holds_later_tasks_back_only_for_a_while(new_lab, monkeypatch):
    talk, lab = new_lab(*["so this is the sofa"] * 5, corrected=False)
    talk.correct(4)
    lab.sync()
    assert lab.tasks() == []
    monkeypatch.setattr(reference_tasks, "ORDER_WAIT_NS", 0)
    lab.sync()
    assert len(lab.tasks()) == 1


def test_what_is_verified_outlasts_reruns_and_moves_with_its_words(new_lab):
    text = "👩‍👩‍👧 <b>$5</b> " + TWO
    talk, lab = new_lab(text)
    result = changed(lab.prefill(), "the sofa", choices=["Sofa", "Pillow"])
    lab.submit(0, result + span(text, " new", "partitive", "(none)"))
    verified = [("the sofa", "full", ["Sofa", "Pillow"]), BOTH[1], ("new", "partitive", [])]
    assert talk.labels() == in_state("verified", verified)
    before = talk.utterances()[0].references
    assert [(each.multiple, each.author_kind) for each in before[:2]] == [
        (True, "annotator"),
        (False, "annotator"),
    ]
    figures = talk.figures()
    assert (figures.judged_proposals, figures.accepted, figures.added_references) == (2, 0.5, 1)

    Library(talk.database).amend("Hall", RoomAmendment(aliases={"Cube": ["painting"]}))
    talk.correct(0, "Um, well I do like The sofa and the painting is new.")
    lab.sync()
    after = talk.utterances()[0].references
    assert [(each.id, each.state) for each in after] == [(each.id, "verified") for each in before]
    assert [(each.phrase, each.span) for each in after[:2]] == [
        ("The sofa", (19, 27)),
        ("the painting", (32, 44)),
    ]
    assert len(lab.tasks()) == 1

    talk.correct(0, "I like the red sofa and the painting is on the wall")
    lab.sync()
    assert [(phrase, state) for phrase, _, _, state in talk.labels()] == [
        ("the red sofa", "review"),
        ("the painting", "verified"),
        ("the wall", "review"),
    ]
    assert talk.labels()[0][2] == ["Sofa", "Pillow"]
    assert "CHECK: its words" in lab.tasks()[1]["data"]["proposals"]
    lab.submit(1, lab.prefill(1))
    assert {state for *_, state in talk.labels()} == {"verified"}
    assert [each.state for each in talk.tasks()] == ["verified"]


@pytest.mark.long
def test_what_is_verified_follows_its_words_when_chunks_are_merged_and_split(new_lab):
    talk, lab = new_lab("I like the sofa", "but not the sofa there")
    for number, referent in enumerate(("Wall", "Pillow")):
        result = changed(lab.prefill(number), "the sofa", choices=[referent])
        lab.submit(number, changed(result, "there"))
    wall, pillow = (("the sofa", "full", [name], "verified") for name in ("Wall", "Pillow"))
    talk.correct(0, "I like the sofa but not the sofa there", end_frame=6 * RATE_HZ)
    talk.correct(1, deleted=True)
    lab.sync()
    assert (talk.labels(), len(talk.utterances())) == ([wall, pillow], 1)

    talk.correct(0, "I like", end_frame=RATE_HZ)
    with talk.database.write() as tx:
        first = transcripts.of_session(tx, talk.session)[0]
        rest = replace(first.current, start_frame=RATE_HZ, end_frame=3 * RATE_HZ, text="the sofa")
        transcripts.add_utterance(tx, replace(first, id="new", region_id="new", revisions=(rest,)))
    lab.sync()
    assert (talk.labels(0), talk.labels(1), len(lab.tasks())) == ([], [wall], 2)


def test_an_answer_to_an_older_text_gives_way(new_lab, label_studio):
    talk, lab = new_lab(TWO, twice_share=1)
    stale = lab.prefill()
    talk.correct(0, f"Oh, {TWO}")
    lab.sync()
    # Spans that were fitted to the new text, under the old one's hidden mark.
    lab.submit(0, stale[:1] + changed(lab.prefill()[1:], "the painting", choices=["Wall"]))
    with closing(invite(label_studio)) as second:
        second.submit(lab.tasks()[0], stale)
    lab.sync()
    assert talk.labels()[1] == ("the painting", "full", ["Wall"], "verified")
    assert [each.state for each in talk.tasks()] == ["verified"]


def test_an_unopened_task_is_refreshed_and_one_from_an_open_browser_is_still_read(
    new_lab, label_studio
):
    talk, lab = new_lab(TWO, "and here is the wall", "look at the sofa")
    ids, in_the_browser = [each["id"] for each in lab.tasks()], lab.prefill()
    draft = {"result": lab.prefill(2)}
    with closing(invite(label_studio)) as second:
        second.http.post(f"/tasks/{ids[2]}/drafts", json=draft).raise_for_status()
    talk.correct(0, f"Oh, {TWO}")
    talk.correct(1, deleted=True)
    talk.correct(2, "now look at the sofa")
    lab.sync()
    assert [(each["id"], each["data"]["text"]) for each in lab.tasks()] == [
        (ids[0], f"Oh, {TWO}"),
        (ids[2], "look at the sofa"),
    ]
    starts = [part["value"].get("start") for part in lab.prefill() if part["type"] == "labels"]
    assert starts == [11, 25]
    lab.submit(0, in_the_browser)
    lab.submit(1, draft["result"])
    assert talk.labels() == in_state("verified")
    assert [each.span for each in talk.utterances()[1].references] == [(12, 20)]
    assert [each.state for each in talk.tasks()] == ["verified", "verified"]


def test_two_annotators_are_compared_and_a_dispute_is_settled(new_lab, label_studio):
    talk, lab = new_lab(TWO, TWO, TWO, twice_share=1)
    for number in range(3):
        lab.submit(number, lab.prefill(number))
    with closing(invite(label_studio)) as second, closing(invite(label_studio)) as third:
        offered = second.http.get(f"/projects/{lab.project}/next").json()
        assert (offered["id"], offered["annotations"]) == (lab.tasks()[0]["id"], [])
        second.submit(lab.tasks()[0], lab.prefill(0))
        other = changed(lab.prefill(1), "the sofa", labels=["partitive"], choices=["Pillow"])
        chosen = second.submit(lab.tasks()[1], other)
        second.submit(lab.tasks()[2], changed(lab.prefill(2), "the painting"))
        lab.sync()
        assert [each.state for each in talk.tasks()] == ["verified", "disputed", "disputed"]
        assert [state for *_, state in talk.labels(1)] == ["disputed", "verified"]
        agreement = talk.figures().agreement
        assert agreement.model_dump() == pytest.approx(
            {"tasks": 3, "identical": 1 / 3, "span_f1": 10 / 11}
            | {"category": 0.8, "category_kappa": 0, "referents": 0.8}
        )

        with talk.database.write() as tx:
            reference_answers.settle(tx, talk.tasks()[1].id, str(chosen))
        third.submit(lab.tasks()[2], lab.prefill(2))
    lab.sync()
    assert [each.state for each in talk.tasks()] == ["verified"] * 3
    assert talk.labels(1)[0] == ("the sofa", "partitive", ["Pillow"], "verified")
    assert talk.labels(2) == in_state("verified")
    assert talk.figures().agreement == agreement


def test_an_edit_is_credited_to_its_editor_and_changes_no_agreement(new_lab, label_studio):
    talk, lab = new_lab(TWO, twice_share=1)
    (task,), proposed = lab.tasks(), lab.prefill()
    other = changed(proposed, "the sofa", choices=["Pillow"])
    with closing(invite(label_studio)) as first, closing(invite(label_studio)) as second:
        first.submit(task, other)
        edited = second.submit(task, proposed)
    lab.sync()
    agreement, before = talk.figures().agreement, talk.tasks()[0].answers[1]
    assert (agreement.tasks, agreement.referents) == (1, 0.5)

    lab.annotator.http.patch(f"/annotations/{edited}/", json={"result": other}).raise_for_status()
    lab.sync()
    lead = f"Label Studio user {lab.annotator.http.get('/current-user/whoami').json()['id']}"
    after = talk.tasks()[0].answers[1]
    assert (after.author, after.submitted_by) == (lead, before.author)
    assert [each.author for each in (*after.labels, after.topic)] == [lead, *[before.author] * 2]
    assert talk.figures().agreement == agreement

    # One more Submit, of the proposal as it was, does not overrule the two.
    lab.submit(0, proposed)
    assert talk.labels()[0] == ("the sofa", "full", ["Pillow"], "verified")
    assert talk.figures().agreement == agreement


@pytest.mark.long
def test_skips_and_junk_are_shown_and_never_taken(new_lab):
    talk, lab = new_lab(TWO, TWO)
    good = lab.prefill()
    annotation = lab.submit(0, good, was_cancelled=True)
    assert (talk.tasks()[0].state, talk.labels()) == ("skipped", in_state("proposed"))
    for result, cause in (
        ([], "it is empty"),
        (lab.prefill(1), "another task"),
        (changed(good, "the sofa", choices=["Moon"]), "needs objects of this room"),
        (changed(good, "the sofa", labels=["vague"]), "full"),
        (changed(good, "the sofa", start=3), "is not in the utterance"),
        (good + span(TWO, ",", "full", "Sofa"), "has no word"),
    ):
        update = {"result": result, "was_cancelled": False}
        lab.annotator.http.patch(f"/annotations/{annotation}/", json=update).raise_for_status()
        lab.sync()
        assert (talk.tasks()[0].state, cause in talk.tasks()[0].detail) == ("invalid", True)
    assert talk.labels() == in_state("proposed")

    for result in (good, []):
        lab.annotator.http.patch(f"/annotations/{annotation}/", json={"result": result})
        lab.sync()
        assert talk.labels() == in_state("verified")
    lab.annotator.http.delete(f"/annotations/{annotation}/").raise_for_status()
    lab.sync()
    assert (talk.tasks()[0].state, talk.labels()) == ("open", in_state("proposed"))


def test_a_deleted_project_loses_nothing_verified_even_without_a_room(new_lab, label_studio):
    talk, lab = new_lab(TWO, "look at the sofa", room=False)
    lab.submit(0, lab.prefill())
    lab.annotator.http.delete(f"/projects/{lab.project}/").raise_for_status()
    with closing(Verifying(talk, label_studio)) as again:
        again.sync()
        assert [each["data"]["text"] for each in again.tasks()] == ["look at the sofa"]
    assert talk.labels() == [(phrase, "full", [], "verified") for phrase, _, _ in BOTH]
