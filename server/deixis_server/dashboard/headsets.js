/** Shows each headset's calibration, and the button that calibrates it. */

import { attempt } from "./alarms.js";
import { call } from "./api.js";
import { find, make, render, setText } from "./dom.js";

/** @import {Headset} from "./api.js" */

const SECONDS = 8;
const TONES = { uncalibrated: "warn", calibrated: "good", unchecked: "warn", off: "bad" };
const container = find("headsets", HTMLElement);

/** The time at which each running calibration stops collecting poses. @type {Map<string, number>} */
const running = new Map();

/** @param {Headset[]} headsets */
export function showHeadsets(headsets) {
  render(container, headsets.map(({ wearer }) => wearer), () =>
    headsets.map(({ wearer }) => {
      const button = make("button", {}, "Calibrate");
      button.addEventListener("click", () => calibrate(wearer));
      return make("div", {}, make("strong", {}, `Headset of ${wearer}`), make("span"), button);
    }),
  );
  headsets.forEach((headset, index) => {
    const [, status, button] = container.children[index].children;
    const endsAt = running.get(headset.wearer);
    button.toggleAttribute("disabled", endsAt !== undefined);
    status.className = endsAt === undefined ? TONES[headset.state] : "prompt";
    setText(status, endsAt === undefined ? describe(headset) : prompt(endsAt));
  });
}

/** @param {Headset} headset */
function describe({ state, calibration, residual_mm, residual_deg }) {
  if (!calibration) return "Not calibrated";
  if (residual_mm === null || residual_deg === null) return "Calibrated, but not seen by mocap";
  const fit = `${residual_mm.toFixed(1)} mm, ${residual_deg.toFixed(1)}°`;
  return state === "off" ? `Off by ${fit}` : `Within ${fit} · ${(calibration.alignment.latency_ns / 1e6).toFixed(0)} ms late`;
}

/** @param {number} endsAt */
function prompt(endsAt) {
  const left = Math.ceil((endsAt - performance.now()) / 1000);
  return left > 0 ? `Look left and right, nod, take a step… ${left}` : "Solving…";
}

/** @param {string} wearer */
async function calibrate(wearer) {
  running.set(wearer, performance.now() + 1000 * SECONDS);
  await attempt("Not calibrated", () => call("POST", "/calibrations", { wearer, seconds: SECONDS }));
  running.delete(wearer);
}
