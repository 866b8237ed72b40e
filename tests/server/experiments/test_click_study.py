import json
import random
import re
import subprocess
from contextlib import suppress
from types import SimpleNamespace

import httpx
import krippendorff
import pytest
from playwright.sync_api import expect

from deixis.errors import ConflictError
from deixis_server.experiments.click_study import statistics
from deixis_server.experiments.click_study.attention_checks import AttentionCheck
from deixis_server.experiments.click_study.study import (
    HELD_S,
    Click,
    ClickStudy,
    StudyPlan,
    open_study,
)
from deixis_server.experiments.grounding.benchmark import BenchmarkSource, ReferenceFilter
from tests.support.benchmarks import SIZE, talk, write_benchmark
from tests.support.commands import answer, command, csv_rows
from tests.support.processes import DEIXIS, free_port, until

BOX = (100, 100, 160, 160)
# What each of three people clicks.
CLICKS = {
    "all right": [(105, 105), (110, 110), (115, 105)],
    "two right": [(101, 101), (159, 159), (300, 50)],
    "near miss": [(90, 130), (175, 130), (390, 290)],
    "another thing": [(300, 200), (310, 210), (305, 195)],
    "<i>scattered</i>": [(10, 10), (390, 10), (10, 290)],
}


@pytest.fixture
def served(processes, tmp_path):
    def serve(benchmark, *flags):
        own = SimpleNamespace(folder=tmp_path / "study", port=free_port())

        def start():
            words = [benchmark, "--out", own.folder, "--port", own.port, *flags]
            own.process = processes.start(
                DEIXIS, "eval", "study", "serve", *words, stdout=subprocess.PIPE
            )
            with own.process.stdout as said:
                own.link = re.search(r"http\S+=", (said.readline() + said.readline()).decode())[0]
            until(answers)

        def answers():
            with suppress(httpx.TransportError):
                return httpx.get(own.link)

        own.start = start
        start()
        return own

    return serve


@pytest.mark.long
def test_three_browsers_complete_a_study_with_the_expected_statistics(served, page, tmp_path):
    said = [{"phrase": each, "utterance": f"Look, {each}!", "topic": "things"} for each in CLICKS]
    benchmark = write_benchmark(tmp_path / "benchmark", *((BOX, each) for each in said))
    study = served(benchmark, "--context", "with", "--checks", 2, "--completion-code", "C0DE")

    def sit(person, number, scale, width, attentive=True):
        browser = page.context.browser
        tab = browser.new_page(viewport={"width": width, "height": 500}, device_scale_factor=scale)
        tab.goto(study.link + person)
        tab.click("#start")
        stimuli = until(
            lambda: open_study(study.folder, BenchmarkSource(benchmark)).visits.get(person)
        )
        for position, shown in enumerate(stimuli.stimuli):
            expect(tab.locator("#position")).to_have_text(f"Picture {position + 1} of 7")
            if position == 3:
                if number == 1:
                    study.process.kill()
                    study.process.wait()
                    study.start()
                tab.goto(study.link + person) if number else tab.reload()
                expect(tab.locator("#position")).to_have_text("Picture 4 of 7")
                tab.evaluate(f"document.body.style.zoom = {scale}")
            phrase = tab.locator("#said mark").inner_text()
            if isinstance(shown, AttentionCheck):
                assert phrase.endswith(shown.circles[0][0])
                x, y = shown.circles[not attentive][1]
            else:
                x, y = CLICKS[phrase][number]
                assert tab.locator("#history li").count() == list(CLICKS).index(phrase)
            for at in ((200, 150), (x, y)):
                scroll = "(img, y) => scrollBy(0, img.getBoundingClientRect().top + y - 200)"
                height = tab.locator("#picture").bounding_box()["height"]
                tab.locator("#picture").evaluate(scroll, at[1] / SIZE[1] * height)
                box = tab.locator("#picture").bounding_box()
                tab.mouse.click(
                    box["x"] + at[0] / SIZE[0] * box["width"],
                    box["y"] + at[1] / SIZE[1] * box["height"],
                )
            tab.click("#next")
        expect(tab.locator("#code")).to_have_text("C0DE")
        assert tab.get_attribute("#back", "href").endswith("/submissions/complete?cc=C0DE")
        tab.context.close()

    sit("careless", 0, 1, 1200, attentive=False)
    for number, (scale, width) in enumerate([(1, 1400), (0.5, 300), (1.75, 900)]):
        sit(f"5f3a{number}", number, scale, width)
    page.goto(study.link + "late")
    page.click("#start")
    expect(page.locator("#fault")).to_contain_text("all the people it needs")

    found = answer("eval", "study", "results", benchmark, study.folder)["context"]["overall"]
    rows = [e for e in csv_rows(study.folder / "clicks.csv") if e["key"] and "5f" in e["person"]]
    for row in rows:
        meant = list(CLICKS.values())[int(row["key"])][int(row["person"][-1])]
        assert (float(row["x_px"]), float(row["y_px"])) == pytest.approx(meant, abs=0.1)
    assert found.pop("median_time_s") == sorted(int(e["time_ms"]) for e in rows)[7] / 1000
    del found["intervals"]
    # Of 15 clicks 5 hit. One stimulus disagrees, in 4 ordered pairs that weigh a half each.
    alpha = 1 - (2 / 15) / (2 * 5 * 10 / (15 * 14))
    assert found == pytest.approx(
        {"stimuli": 5, "whole_stimuli": 5, "clicks": 15, "accuracy": 5 / 15, "alpha": alpha}
        | {"majority_right": 2 / 5, "majority_clustered": 2 / 5, "all_clustered": 2 / 5}
        | {"unanimous_misses": 3, "near_miss": 1, "agreed_alternative": 1, "scattered": 1}
    )
    standings = [each["standing"] for each in csv_rows(study.folder / "people.csv")]
    assert standings == ["excluded", "counted", "counted", "counted"]
    command("eval", "report", benchmark, study.folder, "--out", out := tmp_path / "report")
    assert "3 of 3 people count, 1 excluded" in (out / "report.html").read_text()
    assert not any(b"5f3a0" in each.read_bytes() for each in out.glob("*.csv"))


def test_a_link_opens_its_own_present_picture_and_nothing_else(served, tmp_path):
    study = served(talk(tmp_path / "benchmark"), "--context", "without", "--checks", 0)
    base = f"http://127.0.0.1:{study.port}"
    link = command("eval", "study", "links", study.folder, "P01", "--url", base).stdout.split()[1]
    with httpx.Client(base_url=link) as own:
        told = [own.post("start").json()]
        assert own.get("pictures/0").headers["content-type"] == "image/png"
        closed = ["pictures/1", "pictures/-1", "secret", "study.py", "%2e%2e/%2e%2e/secret"]
        closed += [link.replace("P01", "P02"), link.replace("P01", "P02") + "state"]
        closed += [f"{base}/{each}" for each in ("", "docs", "openapi.json", "annotations.json")]
        closed += [f"{base}/images/0_mask.png", f"{base}/api/v1/sessions", f"{base}/s/é"]
        assert {own.get(each).status_code for each in closed} == {404}
        assert own.get(study.link + "{{%PROLIFIC_PID%}}").status_code == 422
        assert own.post("clicks/0?x=nan&y=0&time_ms=1").status_code == 422
        told += [own.post(f"clicks/{n}?x=1&y=1&time_ms=1").json() for n in (0, 0, 2, 1)]
    assert [each["position"] for each in told] == [0, 1, 1, 1, 2]
    assert all(each["history"] == [] for each in told)
    assert not re.search("Floor|Lighting|box|key", json.dumps(told))


def test_each_stimulus_gets_three_people_in_each_condition_though_some_leave(tmp_path):
    benchmark = BenchmarkSource(write_benchmark(tmp_path, *[(BOX, {})] * 7)).select(
        ReferenceFilter()
    )
    sizes = {"people": 3, "per_person": 4, "checks": 0, "conditions": ("no_context", "context")}
    study = ClickStudy(tmp_path, StudyPlan(**dict(benchmark.sample), **sizes), benchmark)

    def finish(person, wall_s):
        study.start(person, wall_s)
        for position in range(4):
            study.click(person, position, (0.3, 0.4), 900, wall_s)

    study.start("away", 0)
    for number in range(11):
        finish(f"p{number}", 1)
    with pytest.raises(ConflictError):
        study.start("early", HELD_S - 1)
    finish("instead", HELD_S + 1)
    finish("away", HELD_S + 2)
    assert study.standings()["away"] == "spare"
    for condition in sizes["conditions"]:
        clicks = statistics.counted_clicks(study, condition)
        assert {key: len(own) for key, own in clicks.items()} == dict.fromkeys("0123456", 3)


def test_alpha_is_that_of_another_library(tmp_path):
    items = (
        BenchmarkSource(write_benchmark(tmp_path, *[(BOX, {})] * 30))
        .select(ReferenceFilter())
        .items
    )
    rng = random.Random(0)
    hits = [[rng.random() < n / 30 for _ in "abc"] for n in range(30)]
    clicked = [
        (item, [Click(key="", passed=None, x_px=130 * e, y_px=130, time_ms=1) for e in own])
        for item, own in zip(items, hits, strict=True)
    ]
    by_person = [list(map(int, each)) for each in zip(*hits, strict=True)]
    expected = krippendorff.alpha(by_person, level_of_measurement="nominal")
    assert statistics.figures(clicked, 3)["alpha"] == pytest.approx(expected)
