/** The strip of alarms: the rig's findings, and the failure of the operator's last action. */

import { causeOf } from "./api.js";
import { find, make, render } from "./dom.js";

const FAILURE_SHOWN_MS = 12000;
const list = find("alarms", HTMLElement);

/** @type {import("./api.js").Finding[]} */
let standing = [];
let failure = { what: "", message: "", until: 0 };

export function showAlarms(findings = standing) {
  // If an agent reports a device's fault, "no samples" adds nothing to it. The stream tiles show that anyway.
  const explained = new Set(findings.filter(({ code }) => code === "device").map(({ subject }) => subject));
  standing = findings.filter(({ code, subject }) => code !== "no_samples" || !explained.has(subject));
  const shown = Date.now() < failure.until ? [{ severity: "alarm", message: failure.message }, ...standing] : standing;
  render(list, shown, () => shown.map(({ severity, message }) => make("li", { className: severity }, message)));
}

/**
 * Runs an action, and shows an alarm if it fails.
 * @param {string} what @param {() => Promise<unknown>} action
 */
export async function attempt(what, action) {
  try {
    await action();
    // Only the same action clears a failure, so that a background request does not hide it.
    if (failure.what === what) failure.until = 0;
  } catch (error) {
    failure = { what, message: `${what}: ${causeOf(error)}`, until: Date.now() + FAILURE_SHOWN_MS };
  }
  showAlarms();
}
