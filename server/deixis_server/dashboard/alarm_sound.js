/** Beeps for a new alarm during a recording, until the alarm ends or the operator silences it. */

import { find } from "./dom.js";

/** @import {Finding} from "./api.js" */

const REPEAT_MS = 3000;
const silence = find("silence", HTMLButtonElement);
const blocked = find("sound-blocked", HTMLElement);
const audio = new AudioContext();

/** The alarms that the operator knows of: those that were silenced, or were there at Record. */
let known = new Set();
/** @type {string[]} */
let sounding = [];
let beepedAt = -Infinity;

/** Identifies an alarm without its numbers, which change while the fault lasts. @param {Finding} finding */
const key = ({ subject, message }) => `${subject} ${message.replace(/[-+]?[\d.:;]+/g, "")}`;

/** @param {Finding[]} findings @param {boolean} recording */
export function soundAlarms(findings, recording) {
  const keys = findings.filter(({ severity }) => severity === "alarm").map(key);
  known = new Set(recording ? keys.filter((each) => known.has(each)) : keys);
  const fresh = keys.filter((each) => !known.has(each));
  if (fresh.some((each) => !sounding.includes(each))) beepedAt = -Infinity;
  sounding = fresh;
  silence.hidden = !sounding.length;
  // After a load or a reload, a browser plays no sound until the user has clicked or pressed a key.
  blocked.hidden = !recording || audio.state === "running";
  if (sounding.length && audio.state === "running" && performance.now() - beepedAt > REPEAT_MS) beep();
}

function beep() {
  beepedAt = performance.now();
  const gain = new GainNode(audio, { gain: 0.25 });
  gain.connect(audio.destination);
  [880, 660].forEach((frequency, index) => {
    const tone = new OscillatorNode(audio, { frequency, type: "triangle" });
    tone.connect(gain);
    tone.start(audio.currentTime + 0.18 * index);
    tone.stop(audio.currentTime + 0.18 * index + 0.15);
  });
}

silence.addEventListener("click", () => {
  silence.blur();
  for (const each of sounding) known.add(each);
  silence.hidden = true;
});
for (const type of ["pointerdown", "keydown"]) addEventListener(type, () => audio.resume());
