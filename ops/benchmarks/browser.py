"""From a sample's arrival at its agent to the dashboard in Chromium, while a rig records."""

import os
import shutil
import time
from collections.abc import Iterator

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.stack import Setup, running, tell
from benchmarks.table import Line, percentile, spread
from tests.support.processes import TOKEN

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Notes the beacon's frame in each update, at the animation frame that draws it.
_WATCH = """
window.shown = [];
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data }) => {
      const frame = JSON.parse(data).preview.figures[0]?.points[0][0];
      if (frame) requestAnimationFrame(() => shown.push([frame, Date.now() + 0.5]));
    });
  }
};
"""


def measure(setup: Setup) -> Iterator[Line]:
    tell("One rig, watched in Chromium")
    with running(setup) as stack, sync_playwright() as playwright:
        stack.start_agents(["rig"], "beacon")
        program = os.environ.get("CHROMIUM") or shutil.which("chromium")
        page = playwright.chromium.launch(executable_path=program, args=_FLAGS).new_page()
        page.add_init_script(_WATCH)
        page.goto(f"{stack.hub.url}/?token={TOKEN}")
        session_id = stack.hub.record()
        page.wait_for_function("() => shown.length > 20")
        page.evaluate("() => { shown.length = 0; }")
        time.sleep(setup.seconds * setup.runs)
        frames, shown_ms = np.array(page.evaluate("() => shown")).T
        (told,) = stack.finish(session_id)
    # Every sample counts, and waits until it or a newer one is drawn.
    numbers = np.arange(int(frames[0]) + 1, int(frames[-1]) + 1)
    handed_ms = np.array(told["handed_wall_ns"])[numbers] / 1e6
    waits = (shown_ms[np.searchsorted(frames, numbers)] - handed_ms).tolist()
    met = percentile(waits, 95) <= 200
    yield Line("Sample to browser, p95", spread(waits, "ms", 95), "", "", "200 ms", met)
