"""A participant withdraws from a real hub that is making releases."""

import shutil

import pytest

from deixis_server.storage import builds, releases
from tests.support.games import write_swatches
from tests.support.processes import deixis, until
from tests.support.studies import PEOPLE, Files

pytestmark = pytest.mark.timeout(600)


def test_no_release_is_left_that_holds_them(study, start_hub, tmp_path):
    """One is being built, one waits its turn, and one is without them."""
    hub, (leaver, partner, *_) = start_hub(study.database.url), PEOPLE
    asked = {
        "running": {"size": "2000x2000"},
        "queued": {"sessions": study.ids[:1]},
        "without": {"participants": PEOPLE[4:], "without": study.ids[:1]},
    }
    for name, request in asked.items():
        hub.http.post("/releases", json={"name": name} | request).raise_for_status()
    until(lambda: hub.get("/releases/running")["detail"].startswith("Views"), 300)
    assert hub.get("/releases/queued")["state"] == "queued"

    reply = hub.http.post(f"/participants/{leaver}/withdraw", json={"sessions": study.ids[:1]})
    assert reply.json()["releases"] == ["queued", "running"]
    until(lambda: hub.get("/releases/without")["state"] not in ("queued", "running"), 300)
    listed = hub.get("/releases")["releases"]
    assert [each["state"] for each in listed] == ["erased", "erased", "done"]
    assert len(Files.served(hub, "without").json("annotations.json")) == 2
    kept = [each for each in (hub.folder / "data/builds").rglob("*") if each.is_file()]
    assert [each.name for each in kept] == ["without.zip"]
    with study.database.read() as tx:
        assert study.ids[0] not in repr(builds.oldest_first(tx))

    fetched = deixis("release", "queued", "--fetch", "--hub", hub.url, cwd=tmp_path)
    assert "queued was erased when a participant withdrew" in fetched.stderr
    assert hub.http.post("/releases", json={"name": "queued"}).status_code == 409
    assert hub.get(f"/participants/{partner}/withdrawal")["releases"] == ["queued", "running"]


@pytest.mark.long
def test_games_that_were_dealt_from_their_release_go_and_no_more_are_dealt(
    published, study, start_hub, tmp_path
):
    write_swatches(tmp_path / "swatches")
    (experiment := tmp_path / "games.toml").write_text(
        f"sets.rooms.path = '{published.folder}'\nsets.swatches.path = 'swatches'"
    )
    with published.study.database.read() as tx:
        release = releases.named(tx, "étude-v1")
        build = builds.get(tx, release.build_id)
    with study.database.write() as tx:
        builds.add(tx, build)
        releases.add(tx, release)
    hub = start_hub(study.database.url, DEIXIS_GAMES=str(experiment))
    data = hub.folder / "data"
    shutil.copytree(published.hub.folder / "data/builds" / build.id, data / "builds" / build.id)

    def deal(name):
        return hub.http.post("/games", json={"set": name, "protocol": "FULL"})

    gone, kept = (deal(name).raise_for_status().json()["id"] for name in ("rooms", "swatches"))
    withdrawal = {"sessions": study.ids[:1]}
    hub.http.post(f"/participants/{PEOPLE[0]}/withdraw", json=withdrawal).raise_for_status()
    assert "holds an erased session" in deal("rooms").json()["detail"]
    assert [each["id"] for each in hub.get("/games")["games"]] == [kept]
    assert hub.http.delete(f"/games/{gone}").status_code == 404
    assert [each.name for each in data.glob("games/*")] == [kept]


def test_an_erased_release_keeps_only_who_else_was_in_it(sqlite):
    held = releases.Release("v1", "b1", ["s1", "s2"], ["P1", "P2"], {"notes": ["Anna"]})
    other = held._replace(name="v2", build_id="b2")
    with sqlite.write() as tx:
        releases.add(tx, held)
        releases.add(tx, other)
        releases.erase(tx, ["b1"], "P1", ["s1"])
        releases.update(tx, "b1", participants=held.participants, content=held.content)
        assert list(releases.by_name(tx).values()) == [
            ("v1", "b1", ["s2"], ["P2"], {}, True, False),
            other,
        ]
