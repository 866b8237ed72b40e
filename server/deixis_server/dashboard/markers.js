/** Sets markers, by key or button. A marker keeps its time, however late the hub stores it. */

import { attempt } from "./alarms.js";
import { call, Refusal } from "./api.js";
import { clockText, find, make, render } from "./dom.js";
import { isTemporary, newId, Outbox, pause, sendOwn } from "./outbox.js";

/** @import {Marker, NowRecording} from "./api.js" */
/** @typedef {{sessionId: string, marker: {id: string, label: string, at_s: number, hub_epoch: string}}} Press */

const READINGS_KEPT = 100;
const button = find("mark", HTMLButtonElement);
const labelField = find("marker-label", HTMLInputElement);

/** @type {NowRecording | null} */
let recording = null;
/** When the session began on this page's clock, according to each of the hub's latest updates. @type {number[]} */
let beganMs = [];
/** @type {Marker[]} */
let stored = [];
/** @type {Outbox<Press>} */
const waiting = new Outbox("markers");

/** Call this with each update from the hub. @param {NowRecording | null} now */
export function followMarkers(now) {
  const before = recording;
  recording = now;
  button.disabled = !now;
  if (now?.id !== before?.id || now?.hub_epoch !== before?.hub_epoch) beganMs = [];
  if (now) beganMs = [...beganMs.slice(-READINGS_KEPT), performance.now() - 1000 * now.elapsed_s];
  if (now?.id === before?.id) return;
  stored = [];
  refresh();
}

/** The seconds since Record, from the least delayed update. It keeps counting while the hub is unreachable. @param {number} atMs */
export function elapsedS(atMs = performance.now()) {
  return Math.max(0, (atMs - Math.min(...beganMs)) / 1000);
}

async function refresh() {
  const id = recording?.id;
  show();
  const fetched = id ? await call("GET", `/sessions/${id}/markers`).catch(() => stored) : [];
  if (id === recording?.id) stored = fetched;
  show();
}

function show() {
  const texts = stored.map(({ time_ns, label }, index) => `${clockText(time_ns / 1e9)} ${label || `#${index + 1}`}`);
  if (waiting.items.length) texts.push(`${waiting.items.length} to send…`);
  render(find("markers", HTMLElement), texts, () => texts.map((text) => make("li", {}, text)).reverse());
}

/** @param {Event} event */
function mark(event) {
  if (!recording) return;
  const marker = { id: newId(), label: labelField.value.trim(), at_s: elapsedS(event.timeStamp), hub_epoch: recording.hub_epoch };
  const press = { sessionId: recording.id, marker };
  waiting.keep(press);
  labelField.value = "";
  // With the focus, the field would take the next M key, and the button the space bar.
  labelField.blur();
  button.blur();
  show();
  deliver(press);
}

/** @param {Press} press */
async function deliver(press) {
  const { sessionId, marker } = press;
  await attempt(`The marker ${marker.label && `“${marker.label}” `}at ${clockText(marker.at_s)} was not stored`, async () => {
    for (;;) {
      try {
        await sendOwn("POST", `/sessions/${sessionId}/markers`, marker);
        return waiting.drop(press);
      } catch (error) {
        if (isTemporary(error)) await pause();
        else {
          // If another user has signed in, the marker is kept until its author signs in again.
          if (error instanceof Refusal) waiting.drop(press);
          throw error;
        }
      }
    }
  });
  await refresh();
}

waiting.items.forEach(deliver);
button.addEventListener("click", mark);

document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLTextAreaElement;
  const labelled = event.key === "Enter" && event.target === labelField;
  if (event.key === "F2" || labelled || (event.key?.toLowerCase() === "m" && !typing)) mark(event);
});
