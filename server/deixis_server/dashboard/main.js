/** The entry point of the Record page. Everything that it shows comes from the hub, so a reload loses nothing. */

import { showAlarms } from "./alarms.js";
import { watch } from "./api.js";
import { find, setText, sleep } from "./dom.js";
import { showHeadsets } from "./headsets.js";
import { showLevels } from "./meters.js";
import { showNavigation } from "./navigation.js";
import { notesFindings } from "./notes.js";
import { followFindings } from "./preflight.js";
import { refreshRooms, showRoom } from "./rooms.js";
import { refreshSessions } from "./sessions.js";
import { soundAlarms } from "./alarm_sound.js";
import { showFigures } from "./skeleton_view.js";
import { showStreams } from "./streams.js";
import { showTimecode } from "./timecode.js";
import { isRecording, showTransport } from "./transport.js";
import { showWearables } from "./wearables.js";

const NO_HUB = "The hub does not answer. Agents keep their samples until it is back, and this page reconnects by itself.";
const SESSIONS_EVERY_MS = 1500;

showNavigation();
// During a recording, links open in a new tab, because only this page sounds the alarms.
addEventListener("click", ({ target }) => {
  const link = target instanceof Element && target.closest("#pages a:not([aria-current]), a[href^='/review']");
  if (link) link.setAttribute("target", isRecording() ? "_blank" : "");
});

watch((update) => {
  showTransport(update && update.rig);
  /** @type {import("./api.js").Finding[]} */
  const findings = update ? update.rig.findings : [{ severity: "alarm", message: NO_HUB }];
  showAlarms(update ? [...findings, ...notesFindings(update.rig.recording?.id)] : findings);
  soundAlarms(findings, isRecording());
  showTimecode(update && update.rig.timecode);
  if (!update) return;
  setText(find("rig-name", HTMLElement), update.rig.name);
  showStreams(update.rig);
  showLevels(update.preview.levels);
  showFigures(update.preview.figures, update.wearables.faces, update.scene);
  showRoom(update.scene, isRecording(), findings.some(({ code }) => code === "old_room"));
  showWearables(update.wearables);
  showHeadsets(update.rig.headsets);
  followFindings(findings, isRecording());
});

for (;;) {
  await Promise.all([refreshSessions(), refreshRooms()]);
  await sleep(SESSIONS_EVERY_MS);
}
