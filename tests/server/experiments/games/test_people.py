"""People play on a real hub, in Chromium and at its routes."""

import io
import zipfile
from contextlib import closing

import httpx
import pytest
from PIL import Image
from playwright.sync_api import expect

from deixis_server.admin import backups
from deixis_server.experiments.parallel import quietly
from deixis_server.settings import Settings
from tests.support.commands import answer, command, json_lines
from tests.support.endpoints import ScriptedEndpoint, failure
from tests.support.games import colours_of, players, write_experiment
from tests.support.processes import TOKEN, until


@pytest.fixture(scope="module")
def model():
    with closing(ScriptedEndpoint()) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def running(model, tmp_path_factory, start_shared_hub):
    folder = tmp_path_factory.mktemp("games")
    experiment = write_experiment(folder, model.url, "games = 2")
    return start_shared_hub(folder, DEIXIS_GAMES=str(experiment))


@pytest.fixture
def hub(running, model):
    model.says(players)
    yield running
    for game in running.get("/games")["games"]:
        until(lambda game=game: running.http.delete(f"/games/{game['id']}").is_success)


def deal(hub, protocol, **more):
    asked = {"set": "swatches", "protocol": protocol, **more}
    return hub.http.post("/games", json=asked).raise_for_status().json()


def sight(link):
    return httpx.get(f"{link}sight").raise_for_status().json()["sight"]


def move(link, after, **what):
    return httpx.post(f"{link}moves", json={"after": after, **what})


def colours_at(link):
    return colours_of(Image.open(io.BytesIO(httpx.get(f"{link}rounds/1.png").content)))


def select(page, number, confidence):
    page.get_by_role("button", name=f"Number {number}").click()
    expect(page.locator("#select")).to_be_disabled()
    page.locator("#confidence").fill(str(confidence))
    page.locator("#select").click()
    expect(page.locator("#choosing")).to_be_hidden()


def say(page, text):
    page.locator("#text").fill(text)
    page.keyboard.press("Enter")


def results(hub, folder):
    zipfile.ZipFile(io.BytesIO(hub.http.get("/games/results.zip").content)).extractall(folder)
    return answer("game", "score", folder / "selections.jsonl")


def test_two_people_play_a_game_that_is_scored_like_any(hub, page, tmp_path):
    page.goto(f"{hub.url}/games?token={TOKEN}")
    page.get_by_label("First description").select_option("director")
    page.get_by_role("button", name="Deal").click()
    links = [page.get_by_text(f"{e}'s link").get_attribute("href") for e in ("Director", "Matcher")]
    director, matcher = (page.context.browser.new_page() for _ in links)
    for own, link in zip((director, matcher), links, strict=True):
        own.goto(link)
    targets, candidates = map(colours_at, links)
    right = [candidates.index(each) + 1 for each in targets]

    for index, colour in enumerate(targets):
        expect(director.locator("#progress")).to_contain_text(f"target {index + 1}")
        assert director.locator("#places i").nth(index).get_attribute("class") == "present"
        say(director, f"<b>{colour}</b>")
        matcher.get_by_text(f"<b>{colour}</b>").wait_for()
        if index == 1:
            say(matcher, "Dark?")
            director.get_by_text("Dark?").wait_for()
            say(director, "Not at all")
            matcher.reload()
            matcher.get_by_text("Not at all").wait_for()
            matcher.get_by_role("button", name="Change target 1").click()
            select(matcher, right[0], 90)
        select(matcher, right[1 if index in (0, 5) else index], 90)

    for own in (director, matcher, page):
        own.get_by_text("5 of 6 right").wait_for()
    own = results(hub, tmp_path / "people")["FULL"]
    assert (own["n"], own["accuracy"], own["wrong_to_right"]) == (6, 5 / 6, 1)
    assert (own["question_rate"], own["ece"]) == pytest.approx((1 / 6, 0.9 - 5 / 6))
    command("game", "report", tmp_path / "people", "--out", tmp_path / "report")
    shown = (tmp_path / "report/report.html").read_text()
    assert "People on swatches: 83.3% of 6" in shown
    assert "<b>red</b>" not in shown


@pytest.mark.long
def test_a_person_answers_a_models_questions(hub, page, tmp_path):
    page.goto(link := deal(hub, "NONE", matcher="steady")["links"]["director"])
    for number, colour in enumerate(colours_at(link)):
        talk, asked = page.locator("#talks li").nth(number), 0
        while True:
            is_it = talk.locator("p:not(.own)").nth(asked).inner_text() == f"Is it {colour}?"
            page.get_by_role("button", name="Yes" if is_it else "No").click()
            asked += 1
            if is_it:
                break
    page.get_by_text("4 of 6 right").wait_for()
    assert results(hub, tmp_path)["NONE"]["question_rate"] == 3.5


def test_a_game_outlasts_a_failing_model_a_killed_hub_and_a_restore(hub, model, tmp_path):
    game = deal(hub, "PARTIAL", director="honest")
    link = game["links"]["matcher"]
    model.says(failure(503))
    assert move(link, 0, text="What colour?").is_success
    until(lambda: httpx.get(f"{link}sight").json()["is_held_up"])
    assert model.url in hub.get("/games")["games"][0]["trouble"]
    assert model.url not in httpx.get(f"{link}sight").text
    model.says(players)
    until(lambda: sight(link)["awaiting"] == "matcher")
    before = sight(link)
    hub.kill()
    hub.start()
    assert sight(link) == before
    assert [each["role"] for each in before["rounds"][0]["talks"][0]["lines"]][1:] == [
        "matcher",
        "director",
    ]

    backups.back_up(Settings(data=hub.folder / "data"), tmp_path / "backup", quietly)
    backups.restore(tmp_path / "backup", Settings(data=tmp_path / "new"), quietly)
    moves = f"games/{game['id']}/moves.jsonl"
    assert (tmp_path / "new" / moves).read_bytes() == (hub.folder / "data" / moves).read_bytes()


def test_the_hub_holds_people_to_the_rules(hub):
    links = deal(hub, "STATIC", descriptions="director")["links"]
    choice = {"candidate": 1, "confidence": 50}
    assert move(links["matcher"], 0, choice=choice).status_code == 409
    assert move(links["director"], 0, text=" ").status_code == 422
    assert move(links["director"], 0, text="Red").is_success
    assert move(links["director"], 0, text="Red").status_code == 409
    assert "no question" in move(links["matcher"], 1, text="Dark?").json()["detail"]
    assert move(links["matcher"], 1, fault="skip").status_code == 422
    assert sight(links["matcher"])["moves"] == 1


def test_a_link_opens_one_seat_and_nothing_else(hub):
    game, other = deal(hub, "FULL", rounds=2), deal(hub, "FULL")
    link = game["links"]["matcher"]
    assert (game["board"], other["board"]) == (1, 2)
    for forged in (link.replace("matcher", "director"), link.replace(game["id"], other["id"])):
        assert httpx.get(f"{forged}sight").status_code == 401
    for path in ("rounds/2.png", "rounds/0.png", "assets/admin.js"):
        assert httpx.get(link + path).status_code == 404
    assert hub.http.delete(f"/games/{game['id']}").status_code == 204
    assert httpx.get(f"{link}sight").status_code == 404
    assert [each.name for each in (hub.folder / "data/games").iterdir()] == [other["id"]]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ({"set": "faces"}, "one of swatches"),
        ({"matcher": "steady", "protocol": "STATIC"}, "No person"),
        ({"matcher": "oracle"}, "no model 'oracle'"),
        ({"descriptions": "context"}, "no descriptions 'context'"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused(hub, asked, cause):
    reply = hub.http.post("/games", json={"set": "swatches", "protocol": "FULL"} | asked)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    assert hub.get("/games")["total"] == 0


def test_people_get_the_boards_that_models_do(hub, tmp_path):
    command("game", "run", hub.folder / "experiment.toml", "--out", tmp_path, "--dialogues", 0)
    theirs = next(e["deal"] for e in json_lines(tmp_path / "games.jsonl") if e["deal"]["id"] == "2")
    link = deal(hub, "NONE", board=2)["links"]["matcher"]
    assert sight(link)["rounds"][0]["view"] == theirs["rounds"][0]["views"]["matcher"]
