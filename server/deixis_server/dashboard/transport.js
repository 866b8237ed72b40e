/** The Record and Stop button, the recording state and the session's clock. */

import { attempt } from "./alarms.js";
import { call } from "./api.js";
import { clockText, find, plural, setText } from "./dom.js";
import { elapsedS, followMarkers } from "./markers.js";
import { mayRecord } from "./preflight.js";
import { lastTake, refreshSessions } from "./sessions.js";
import { followLatest, newSession } from "./session_form.js";

/** @import {NowRecording, RigStatus} from "./api.js" */

// The button is disabled for this long, so that a double click does not stop what it started.
const SETTLE_MS = 1000;
const record = find("record", HTMLButtonElement);

/** @type {NowRecording | null} */
let recording = null;
let busyUntil = 0;

export function isRecording() {
  return recording !== null;
}

/** @param {RigStatus | null} rig */
export function showTransport(rig) {
  if (rig) {
    const changed = rig.recording?.id !== recording?.id;
    recording = rig.recording;
    followMarkers(recording);
    if (changed) refreshSessions();
  }
  const [state, title, subtitle] = describe(rig);
  document.body.dataset.state = state;
  setText(find("state", HTMLElement), title);
  setText(find("subtitle", HTMLElement), subtitle);
  // The clock keeps running while the hub is unreachable, because the session continues.
  const clock = clockText(elapsedS());
  setText(find("clock", HTMLElement), clock);
  document.title = recording ? `● ${clock} · Deixis` : "Deixis";
  setText(record, recording ? "Stop" : "Record");
  record.disabled = !rig || performance.now() < busyUntil;
}

/** @param {RigStatus | null} rig @returns {[string, string, string]} */
function describe(rig) {
  const take = recording ? `${recording.name} · take ${recording.take}` : "";
  if (!rig) return ["offline", "No hub", take && `Still recording ${take}`];
  if (recording) return ["recording", "Recording", take];
  const live = rig.streams.filter((stream) => stream.live).length;
  if (!live) return ["check", "No input", "No stream is live"];
  if (rig.alarms.length) return ["check", "Check rig", `${live} of ${rig.streams.length} streams live`];
  return ["ready", "Ready", lastTake() ?? `${plural(live, "stream")} live`];
}

record.addEventListener("click", async () => {
  // If the button kept the focus, an accidental space bar would stop the session.
  record.blur();
  const session = recording;
  if (!session && !(await mayRecord())) return;
  record.disabled = true;
  busyUntil = performance.now() + SETTLE_MS;
  if (session) await attempt("Stop", () => call("POST", `/sessions/${session.id}/stop`));
  else await attempt("Record", async () => followLatest(await call("POST", "/sessions", newSession()), 0));
  refreshSessions();
});
