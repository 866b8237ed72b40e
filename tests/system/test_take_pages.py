"""What the pages say of a finished take, and the file that they hand out after a correction."""

import zipfile

import pytest
from playwright.sync_api import expect

from deixis.rig import Rig
from tests.support.bench import Bench
from tests.support.lab import begin
from tests.support.processes import TOKEN


@pytest.mark.long
def test_a_take_names_what_it_lacks_and_its_export_follows_a_new_pseudonym(sqlite, start_hub, page):
    bench = Bench(sqlite, Rig(agents={"a": {"streams": [{"name": "counter"}, {"name": "gaze"}]}}))
    bench.add_agent("a")
    session_id, _ = begin(bench, participants=[{"pseudonym": "Pbefore", "role": "main"}])
    bench.run(1)
    bench.finish(session_id)
    hub = start_hub(sqlite.url)
    page.goto(f"{hub.url}/?token={TOKEN}")
    expect(page.locator("#sessions .bad")).to_have_text("Incomplete: no a/gaze")

    def manifest():
        with page.expect_download() as download:
            page.get_by_text("Download").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            return archive.read("manifest.json")

    page.goto(f"{hub.url}/review?session={session_id}")
    page.get_by_text("Export…").click()
    page.get_by_label("Export zip").click()
    assert b"Pbefore" in manifest()
    page.keyboard.press("Escape")
    renamed = {"pseudonyms": {"main": "Pafter"}}
    hub.http.patch(f"/sessions/{session_id}", json=renamed).raise_for_status()
    page.get_by_text("Export…").click()
    renewed = manifest()
    assert (b"Pafter" in renewed, b"Pbefore" in renewed) == (True, False)
