/** The section of a session's details about its timing: timecode, calibrations, findings and error bounds. */

import { API, call, inTurn } from "./api.js";
import { clockText, make } from "./dom.js";

/** @import {Placement, SessionSummary} from "./api.js" */

const FINDINGS_LISTED = 12;
const LATENCY_FROM = { rig: "by the rig file", timecode: "by timecode", calibration: "by calibration" };

/** @param {Placement | null} placement @returns {(Node | string | false)[]} */
export function timing(placement) {
  if (!placement) return [];
  const { method, error_ns, error_without_latency_ns, latency_ns, latency_from, drift_ppm } = placement;
  const bound = (/** @type {number} */ ns) => `±${(ns / 1e6).toFixed(1)} ms`;
  const error = error_ns === null ? ", error unknown" : `, ${bound(error_ns)}`;
  const notes = [
    error_ns === null && error_without_latency_ns !== null && `${bound(error_without_latency_ns)} plus the device’s latency, which is unknown`,
    latency_from && latency_ns !== 0 && `${(latency_ns / 1e6).toFixed(1)} ms of latency removed ${LATENCY_FROM[latency_from]}`,
    drift_ppm !== null && `drift ${Math.round(drift_ppm) || 0} ppm`,
  ];
  return [`By ${method.replace("_", " ")}${error}`, make("small", {}, notes.filter(Boolean).join(" · "))];
}

/** @param {SessionSummary} session @param {() => void} reopen */
export function syncSection(session, reopen) {
  const base = `${API}/sessions/${session.id}`;
  const findings = session.findings.slice(0, FINDINGS_LISTED).map(({ preflight, start_ns, end_ns, severity, message }) => {
    const when = `${preflight ? "At Record" : clockText(start_ns / 1e9)} to ${end_ns === null ? "the end" : clockText(end_ns / 1e9)}`;
    return make("li", { className: severity === "alarm" ? "warn" : "dim" }, `${when}: ${message}`);
  });
  const unlisted = session.findings.length - findings.length;
  const ranges = session.timecode.map(({ first, last }) => `${first} to ${last}`);
  const calibrations = session.calibrations.map(({ wearer, since_ns, until_ns, refit, alignment }) => {
    const fit = `${alignment.residual_mm.toFixed(1)} mm and ${alignment.residual_deg.toFixed(2)}°`;
    const when = `from ${clockText(since_ns / 1e9)}${until_ns === null ? "" : ` to ${clockText(until_ns / 1e9)}`}`;
    return make("li", {}, `Headset of ${wearer} ${when}: ${refit ? "refitted" : "calibrated"} within ${fit}`);
  });
  const refittable = session.state === "complete" && session.streams.some(({ kind }) => kind === "head_pose");
  const plot = make("img", { alt: "Each stream's samples, gaps, error bound and drift" });
  inTurn(() => new Promise((onload) => Object.assign(plot, { onload, onerror: onload, src: `${base}/sync.svg#${session.revision}` })));
  return make(
    "section",
    { id: "sync" },
    make("h2", {}, "Sync ", make("a", { href: `${base}/sync`, target: "_blank" }, "JSON")),
    make(
      "ul",
      {},
      make("li", {}, ranges.length ? `Timecode ${ranges.join(", then ")}` : "No timecode"),
      ...calibrations,
      ...findings,
      unlisted > 0 && make("li", { className: "dim" }, `and ${unlisted} more findings`),
    ),
    refittable && refitButton("Refit the headset from this take", "POST", session.id, reopen),
    session.calibrations.some(({ refit }) => refit) && refitButton("Undo the refit", "DELETE", session.id, reopen),
    plot,
  );
}

/** @param {string} text @param {"POST" | "DELETE"} method @param {string} sessionId @param {() => void} reopen */
function refitButton(text, method, sessionId, reopen) {
  const button = make("button", {}, text);
  const outcome = make("span", { className: "dim" });
  button.addEventListener("click", () => {
    button.disabled = true;
    outcome.textContent = " Working…";
    call(method, `/sessions/${sessionId}/refit`).then(reopen, (error) => {
      button.disabled = false;
      Object.assign(outcome, { className: "bad", textContent: ` ${error.message}` });
    });
  });
  return make("div", {}, button, outcome);
}
