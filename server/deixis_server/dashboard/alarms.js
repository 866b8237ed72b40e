/** The strip of alarms: the rig's, and the failure of whatever the operator just did. */

import { causeOf } from "./api.js";
import { find, make, render } from "./dom.js";

const FAILURE_SHOWN_MS = 12000;
const list = find("alarms", HTMLElement);

/** @type {import("./api.js").Finding[]} */
let standing = [];
let failure = { what: "", message: "", until: 0 };

export function showAlarms(findings = standing) {
  // An agent's own account says more than that its samples are missing, which its tiles show.
  const explained = new Set(findings.filter(({ code }) => code === "device").map(({ subject }) => subject));
  standing = findings.filter(({ code, subject }) => code !== "no_samples" || !explained.has(subject));
  const shown = Date.now() < failure.until ? [{ severity: "alarm", message: failure.message }, ...standing] : standing;
  render(list, shown, () => shown.map(({ severity, message }) => make("li", { className: severity }, message)));
}

/**
 * Runs an action, and says so if it fails.
 * @param {string} what @param {() => Promise<unknown>} action
 */
export async function attempt(what, action) {
  try {
    await action();
    // A request in the background that succeeds must not hide what has just failed.
    if (failure.what === what) failure.until = 0;
  } catch (error) {
    failure = { what, message: `${what}: ${causeOf(error)}`, until: Date.now() + FAILURE_SHOWN_MS };
  }
  showAlarms();
}
