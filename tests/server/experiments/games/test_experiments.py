"""Scripted players of known skill, behind a real socket. The figures follow from their scripts."""

import json
import re
from collections import Counter
from math import comb

import pytest

from deixis.errors import BadInputError, ConflictError, UnavailableError
from deixis_server.experiments import endpoints
from tests.support.commands import answer, command, csv_rows, json_lines
from tests.support.endpoints import completion, failure, parts
from tests.support.games import COLOURS, Asked, players, write_experiment
from tests.support.processes import DEIXIS, until

REPAIRS = ("wrong_to_right", "right_to_wrong", "wrong_to_wrong")


@pytest.fixture
def play(endpoint, tmp_path):
    endpoint.says(players)

    def run(top, *flags, out="run", **who):
        path = write_experiment(tmp_path, endpoint.url, top, **who)
        return answer("game", "run", path, "--out", tmp_path / out, *flags)

    return run


def test_known_skill_gives_the_expected_figures_in_every_protocol(play, endpoint, tmp_path):
    estimate = play("games = 2", "--estimate")
    calls = {"steady": [48, 12 + 36 * 10], "honest": [0, 36 * 9]}
    assert (estimate, endpoint.requests) == ({"games": 8, "left": 8, "calls": calls}, [])

    play("games = 2")
    scores = answer("game", "score", tmp_path / "run/selections.jsonl")
    rates = {name: own["question_rate"] for name, own in scores.items()}
    assert rates == pytest.approx({"STATIC": 0, "FULL": 1 / 6, "PARTIAL": 1, "NONE": 3.5})
    for own in scores.values():
        assert (own["n"], own["accuracy"], own["malformed"]) == (12, 8 / 12, 0)
        assert own["ece"] == pytest.approx(3 / 6 * 0.05 + 2 / 6 * 0.05 + 1 / 6 * 0.8)
        assert own["intervals"]["accuracy"] == pytest.approx([0.3906, 0.8619], abs=1e-4)

    paid = Counter(each.body["model"] for each in endpoint.requests)
    assert paid == {"steady": 48 + 2 * (1 + 6 + 21), "honest": 2 * (1 + 6 + 21)}
    tokens = json.loads((tmp_path / "run/summary.json").read_text())["tokens"]
    assert {n: (e["prompt_tokens"], e["reply_tokens"]) for n, e in tokens.items()} == {
        name: (11 * count, 3 * count) for name, count in paid.items()
    }
    # Of 98 right and 14 wrong, the chance that 12 draws hold four wrong or more.
    p = sum(comb(14, n) * comb(98, 12 - n) for n in range(4, 13)) / comb(112, 12)
    for row in (tests := csv_rows(tmp_path / "run/report/against-people.csv")):
        assert (float(row["p"]), float(row["p_holm"])) == pytest.approx((p, 4 * p))
    assert len(tests) == 4
    page = (tmp_path / "run/report/report.html").read_text()
    assert all(each in page for each in ("Calibration of steady", "What colour?", "90.0% of 100"))

    sent = [each.body for each in endpoint.requests if each.body["model"] == "steady"]
    assert not any("secret" in "".join(parts(body, "text")) for body in sent)
    assert all(not picture.info for body in sent for picture in parts(body, "image_url"))


def test_repairs_are_counted_by_kind(play):
    (own,) = play("games = 3\nprotocols = 'static'", matchers=["repairing"]).values()
    assert [own[name] for name in REPAIRS] == [3, 3, 3]
    assert (own["accuracy"], own["ece"]) == pytest.approx((4 / 6, 2 / 6))


def test_later_rounds_are_renumbered_and_keep_the_history(play, endpoint, tmp_path):
    shown = play("games = 1\nrounds = [1, 3]\nprotocols = 'FULL'", matchers=["learning"])
    assert [shown[f"FULL, learning, {n}"]["accuracy"] for n in (1, 2, 3)] == [0, 1, 1]
    rows = csv_rows(tmp_path / "run/report/scores.csv")
    assert [(e["round"], float(e["accuracy"])) for e in rows] == [("1", 0), ("2", 1), ("3", 1)]
    last = endpoint.requests[-1].body
    assert Asked(last).text.count("It is red.") == 3
    assert len({each.tobytes() for each in parts(last, "image_url")}) == 3
    assert "Accuracy by round" in (tmp_path / "run/report/report.html").read_text()


def test_directors_are_compared_by_how_they_rank_the_matchers(play, tmp_path):
    top = "games = 1\nprotocols = 'STATIC'\ndescriptions = ['given', 'director']"
    play(top, matchers=["trusting", "steady", "contrary"], directors=["honest", "lying"])
    (row,) = csv_rows(tmp_path / "run/report/directors.csv")
    # The ranks are 3, 2, 1 under one, and 1.5, 1.5, 3 under the other.
    assert float(row["spearman"]) == pytest.approx(-(3**0.5) / 2)


def test_effort_goes_to_the_matcher_alone(play, endpoint):
    play("games = 1\nprotocols = 'PARTIAL'\nefforts = ['default', 'high']")
    sent = {(e.body["model"], e.body.get("reasoning_effort")) for e in endpoint.requests}
    assert sent == {("steady", None), ("steady", "high"), ("honest", None)}


def test_the_seed_decides_the_boards_and_no_order_tells_the_target(play, tmp_path):
    def boards(seed, out, games):
        play(f"seed = {seed}\ngames = {games}\nprotocols = 'STATIC'", "--dialogues", 0, out=out)
        deals = (each["deal"] for each in json_lines(tmp_path / out / "games.jsonl"))
        return [each["rounds"][0] for each in sorted(deals, key=lambda deal: int(deal["id"]))]

    first = boards(1, "a", 20)
    assert boards(1, "b", 2) == first[:2] != boards(2, "c", 2)
    places = [(n, e["candidates"].index(t)) for e in first for n, t in enumerate(e["targets"])]
    assert {place for _, place in places} == set(range(len(COLOURS)))
    assert 4 <= sum(own == other for own, other in places) <= 24  # Chance gives 13.


def test_a_killed_run_resumes_and_pays_for_no_reply_twice(play, endpoint, processes, tmp_path):
    def held_halfway(body):
        return completion(players(body), held=len(endpoint.requests) == 40)

    endpoint.says(held_halfway)
    path = write_experiment(tmp_path, endpoint.url, "games = 1")
    run = processes.start(DEIXIS, "game", "run", path, "--out", tmp_path / "run", "--parallel", 1)
    until(lambda: len(endpoint.requests) == 40, timeout_s=120)
    run.kill()
    run.wait()
    unanswered = endpoint.requests.pop()
    endpoint.says(players)
    assert play("games = 1", "--estimate")["left"] == 1

    resumed = play("games = 1")
    bodies = [json.dumps(each.body) for each in endpoint.requests]
    assert (len(bodies), len(set(bodies)), endpoint.requests[39].body) == (80, 80, unanswered.body)
    assert play("games = 1") == resumed
    assert len(endpoint.requests) == 80
    assert play("games = 1", out="unbroken") == resumed


def test_a_run_may_grow_but_not_change(play, endpoint, tmp_path):
    play("games = 1\nprotocols = 'STATIC'")
    assert play("games = 2\nprotocols = 'STATIC'")["STATIC, steady"]["n"] == 12
    assert len(endpoint.requests) == 12
    with pytest.raises(ConflictError, match="seed was 0"):
        play("seed = 1")
    file = tmp_path / "swatches/descriptions.csv"
    file.write_text(file.read_text().replace("It is red", "It is crimson"))
    with pytest.raises(ConflictError, match="descriptions given of swatches changed"):
        play("")


def test_an_endpoint_that_fails_stops_the_run_and_makes_no_result(play, endpoint, tmp_path):
    endpoint.says(*[players] * 8, failure(503))
    with pytest.raises(UnavailableError):
        play("games = 2\nprotocols = 'STATIC'", "--parallel", 1)
    assert len(json_lines(tmp_path / "run/selections.jsonl")) == 6
    command("game", "report", tmp_path / "run", "--out", tmp_path / "report")
    assert "1 games are still to play" in (tmp_path / "report/report.html").read_text()


def test_a_refused_prompt_leaves_its_game_to_be_played_later(play, endpoint, tmp_path):
    too_long = failure(400, "Too long.", code="context_length_exceeded")
    endpoint.says(lambda body: too_long if Asked(body).questions > 3 else players(body))
    with pytest.raises(UnavailableError, match=r"1 games are left unplayed.*Too long"):
        play("games = 1")
    assert list(answer("game", "score", tmp_path / "run")) == ["STATIC", "FULL", "PARTIAL"]
    endpoint.says(players)
    assert play("games = 1")["NONE, steady"]["accuracy"] == 4 / 6


def test_runs_are_joined_only_where_they_mean_the_same(play, tmp_path):
    top = "games = 1\nprotocols = ['STATIC', 'FULL']"
    play(top, out="a")
    play(top, out="b", directors=["lying"])
    words = ["game", "report", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "both"]
    command(*words)
    rows = csv_rows(tmp_path / "both/scores.csv")
    assert [(e["director"], e["n"]) for e in rows] == [("", "6"), ("honest", "6"), ("lying", "6")]
    plan = tmp_path / "b/experiment.json"
    plan.write_text(plan.read_text().replace('"steady, ', '"another, '))
    with pytest.raises(BadInputError, match=r"player steady is steady.*but another"):
        command(*words)


def test_a_run_inside_its_set_adds_no_images_to_it(play):
    top, out = "games = 1\nprotocols = 'STATIC'", "swatches/runs/first"
    assert play(top, out=out) == play(top, out=out)


def test_confidences_that_look_like_fractions_are_pointed_out(play, endpoint, tmp_path):
    endpoint.says('{"candidate": 1, "confidence": 0.9}')
    play("games = 1\nprotocols = 'STATIC'")
    assert "No confidence of steady is over 1" in (tmp_path / "run/report/report.html").read_text()


def test_a_reports_dialogues_are_extracted_by_pair_and_credited_truly(play, endpoint, tmp_path):
    play("games = 1\nprotocols = 'STATIC'", matchers=["trusting", "contrary"])
    endpoint.says("A colour.")
    flags = ["--model", "m", "--url", endpoint.url, "--out", out := tmp_path / "out.csv"]
    command("game", "extract", tmp_path / "swatches", tmp_path / "run/report/dialogues.csv", *flags)
    assert ["people" in each["author"] for each in csv_rows(out)] == [False] * 6


def test_each_request_to_a_limited_model_waits_its_turn(endpoint, tmp_path, monkeypatch):
    waits = []
    monkeypatch.setattr(endpoints, "spaced", lambda interval_s: lambda: waits.append(interval_s))
    endpoint.says(players)
    path = write_experiment(tmp_path, endpoint.url, "games = 1\nprotocols = 'PARTIAL'")
    path.write_text(f"{path.read_text()}\nrequests_per_minute = 30")
    command("game", "run", path, "--out", tmp_path / "run")
    assert (waits, len(endpoint.requests)) == ([2] * 6, 18)


def test_requests_are_spaced_by_the_rate_limit():
    now, passed = [0.0], []
    wait = endpoints.spaced(2, lambda: now[0], lambda seconds: now.__setitem__(0, now[0] + seconds))
    for pause in (0, 0.5, 5, 0):
        now[0] += pause
        wait()
        passed.append(now[0])
    assert passed == [0, 2, 7, 9]


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ("protocols = ['SOME']", "protocols"),
        ("game = 3", "game"),
        ("rounds = 21", "20"),
        ("games = 100000", "400000 games"),
        ("descriptions = 'people'", 'descriptions.people = "words.csv"'),
        ("seed = \u201c1\u201d", "not valid TOML"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_call(play, endpoint, tmp_path, top, cause):
    with pytest.raises(BadInputError, match=re.escape(cause)):
        play(top)
    assert (endpoint.requests, (tmp_path / "run").exists()) == ([], False)


def test_selections_from_elsewhere_are_scored(tmp_path):
    rows = [(1, 1, 100, 0), (2, 2, 90, 3), (3, 1, 89.9, 1), (4, 4, 0, 0), (5, None, None, 1)]
    names = ("target", "selected", "confidence", "questions")
    lines = [json.dumps({"protocol": "full", **dict(zip(names, e, strict=True))}) for e in rows]
    (path := tmp_path / "s.jsonl").write_text("\r\n".join(lines) + "\r\n\r\n", "utf-8-sig")
    own = answer("game", "score", path)["FULL"]
    assert (own["n"], own["accuracy"], own["question_rate"], own["malformed"]) == (5, 0.6, 1, 1)
    assert own["ece"] == pytest.approx(2 / 4 * 0.05 + 1 / 4 * 0.899 + 1 / 4 * 1)
    path.write_text(lines[0].replace("100", "101"))
    with pytest.raises(BadInputError, match=r"line 1.*confidence"):
        command("game", "score", path)
