"""Opening an hour for review in Chromium, beside a plain page of its sound and transcript.

    ops/bench review FOLDER

The hour is simulated into FOLDER, unless it is there from an earlier run.
"""

import argparse
import os
import shutil
import statistics
import sys
import time
from contextlib import closing
from html import escape
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from deixis_server.storage import sessions, timelines
from deixis_server.storage.database import Database
from tests.support import demo_take
from tests.support.processes import DEIXIS, TOKEN, Processes, RunningHub, free_port, until

PEOPLE = [{"pseudonym": "P01", "role": "main"}, {"pseudonym": "P02", "role": "interlocutor"}]
PARTS = ("transcript", "waveform", "skeletons", "view")
PATIENCE_S, SETTLE_S = 1200, 5
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# A part is there from the frame after the one that first held it, which has then been painted.
WATCH = """
const one = (selector) => document.querySelector(selector);
const isDrawn = (canvas) => canvas.getContext("2d").getImageData(5, 0, 1, canvas.height).data
  .some((value, index) => index % 4 === 3 && value > 100);
const tests = {
  transcript: () => one("#transcript li"),
  waveform: () => one("[data-lane=main]") && isDrawn(one("[data-lane=main]")),
  skeletons: () => one("#stage[data-skeletons='2']:not([data-objects='0'])"),
  view: () => one("#view-about:not(:empty)"),
};
window.seen = {};
(function watch() {
  requestAnimationFrame(watch);
  for (const [part, test] of Object.entries(tests)) {
    if (!test()) continue;
    delete tests[part];
    requestAnimationFrame(() => (seen[part] = performance.now() / 1000));
  }
})();
"""
# As waveform widgets do when they are given a file alone.
PLAIN = """<!doctype html><meta charset="utf-8"><canvas data-lane="main" width="1500"></canvas>
<script type="module">
const file = await (await fetch("sound.wav")).arrayBuffer();
const sound = (await new OfflineAudioContext(1, 1, 48000).decodeAudioData(file)).getChannelData(0);
const pen = document.querySelector("canvas").getContext("2d");
for (let x = 0; x < 1500; x++) {
  const peak = Math.max(...sound.subarray(480 * x, 480 * (x + 1)));
  pen.fillRect(x, 74 - 75 * peak, 1, 2 + 150 * peak);
}
</script><ol id="transcript">"""


def simulate(database: Database, minutes: int) -> None:
    """With a marker each minute, and a second without mocap every ten."""
    bench = demo_take.demo_bench(database, 60 * minutes)
    session_id = bench.start("hour", participants=PEOPLE, scenario="Tour")
    motive = bench.agents[0].device
    for minute in range(1, minutes + 1):
        bench.run(59, steps_per_commit=50)
        bench.submit(lambda ingest, at: ingest.mark(session_id, at, ""))
        motive.silent = minute % 10 == 5
        bench.run(1)
        motive.silent = False
        print(f"Simulated {minute} of {minutes} minutes", file=sys.stderr, flush=True)
    demo_take.transcribe(bench.finish(session_id))


def laying_out_s(database: Database, session_id: str) -> float:
    """Until the running hub, unasked, has stored the layout of a session that has none."""

    def is_stored() -> bool:
        time.sleep(0.5)
        with database.read() as tx:
            return not timelines.missing(tx)

    with database.write() as tx:
        sessions.raise_revision(tx, session_id)
    began = time.perf_counter()
    until(is_stored, PATIENCE_S)
    return time.perf_counter() - began


def write_plain_page(hub: RunningHub, session_id: str, folder: Path) -> None:
    base = f"/sessions/{session_id}"
    turns, (sound,) = hub.get(f"{base}/review/talk")["turns"], hub.get(f"{base}/review")["sounds"]
    words, references = (sum(len(turn[key]) for turn in turns) for key in ("words", "references"))
    print(f"{len(turns)} utterances, {words} words, {references} references")
    rows = (" ".join(f"<span>{escape(w)}</span>" for w, *_ in turn["words"]) for turn in turns)
    folder.mkdir(exist_ok=True)
    (folder / "index.html").write_text(PLAIN + "".join(f"<li>{r}" for r in rows), encoding="utf-8")
    with (
        hub.http.stream("GET", f"{base}/streams/{sound['id']}.wav") as reply,
        (folder / "sound.wav").open("wb") as file,
    ):
        file.writelines(reply.raise_for_status().iter_bytes())


def opening_s(browser: Browser, address: str, parts: int) -> dict[str, float]:
    """From the start of navigation, in a window that has cached nothing."""
    with browser.new_page(viewport={"width": 1600, "height": 900}) as page:
        page.set_default_timeout(1000 * PATIENCE_S)
        page.add_init_script(WATCH)
        page.goto(address, wait_until="commit")
        page.wait_for_function(f"() => Object.keys(seen).length === {parts}", polling=200)
        seen: dict[str, float] = page.evaluate("seen")
        return seen


def measure(folder: Path, database: Database, runs: int, lay_out: bool) -> None:
    with database.read() as tx:
        (session,) = sessions.newest_first(tx)
    took: dict[str, list[dict[str, float]]] = {}
    with closing(Processes()) as processes, sync_playwright() as playwright:
        hub, port = RunningHub(processes, folder, None, program=DEIXIS), free_port()
        if lay_out:
            print(f"The hub stored the layout in {laying_out_s(database, session.id):.0f} s")
        write_plain_page(hub, session.id, folder / "plain")
        serve = ("-m", "http.server", port, "--bind", "127.0.0.1")
        processes.start(sys.executable, *serve, cwd=folder / "plain")
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        review = f"{hub.url}/review?session={session.id}&token={TOKEN}"
        middle_s = hub.get(f"/sessions/{session.id}/review")["duration_s"] // 2
        for _ in range(runs):
            hub.kill()
            shutil.rmtree(folder / "data" / "cache" / "review", ignore_errors=True)
            hub.start()
            time.sleep(SETTLE_S)
            for name, address, parts in (
                ("First time since the hub started", review, 4),
                ("Then at its middle", f"{review}&t={middle_s + 10}", 4),
                ("Plain page", f"http://127.0.0.1:{port}/", 2),
            ):
                took.setdefault(name, []).append(opening_s(browser, address, parts))
    print(f"| Seconds, median of {runs} | {' | '.join(PARTS)} |\n{'|---' * 5}|")
    for name, seen in took.items():
        medians = (
            f"{statistics.median(each[part] for each in seen):.2f}" if part in seen[0] else ""
            for part in PARTS
        )
        print(f"| {name} | {' | '.join(medians)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=int, default=60)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--lay-out", action="store_true", help="first time the hub's layout")
    asked = parser.parse_args()
    data = asked.folder.resolve() / "data"
    is_new = not data.exists()
    data.mkdir(parents=True, exist_ok=True)
    with closing(Database(f"sqlite:///{data / 'deixis.sqlite'}")) as opened:
        if is_new:
            simulate(opened, asked.minutes)
        measure(data.parent, opened, asked.runs, asked.lay_out)
