/** The hub's routes and the shapes that they answer with. */

/**
 * @typedef {{id: string | null, name: string, kind: string, agent: string, live: boolean,
 *   state: "live" | "silent" | "not_stored" | "offline" | "missing", regular: boolean,
 *   wearer: string | null, rate_hz: number | null, last_sample_s: number | null,
 *   last_commit_s: number | null, gaps: number, frozen: boolean}} StreamStatus
 * @typedef {{id: string, name: string, take: number, elapsed_s: number}} NowRecording
 * @typedef {{name: string, recording: NowRecording | null, streams: StreamStatus[],
 *   alarms: string[], findings: Finding[], timecode: Timecode, headsets: Headset[],
 *   disk: {minutes_left: number | null, holds_database: boolean} | null}} RigStatus
 * @typedef {{severity: "alarm" | "warning", code?: string, subject?: string,
 *   message: string}} Finding
 * @typedef {{state: "locked" | "disagreeing" | "freewheeling" | "none", label: string | null,
 *   rate: string | null, source: string | null,
 *   comparisons: {source: string, anchor: string, late_ns: number}[]}} Timecode
 * @typedef {{wearer: string,
 *   alignment: {latency_ns: number, residual_mm: number, residual_deg: number}}} Calibration
 * @typedef {{wearer: string, state: "uncalibrated" | "calibrated" | "unchecked" | "off",
 *   calibration: Calibration | null, residual_mm: number | null,
 *   residual_deg: number | null}} Headset
 * @typedef {[number, number, number]} Point
 * @typedef {{name: string, points: Point[], parents: (number | null)[], head: number | null}} Figure
 * @typedef {{stream: string, channel: string, rms_db: number, peak_db: number}} Level
 * @typedef {{wearer: string, side: string, curls: number[]}} Hand
 * @typedef {{wearer: string, features: Record<string, number>, look: [number, number] | null,
 *   ray: [Point, Point] | null}} Face
 * @typedef {{hands: Hand[], faces: Face[]}} Wearables
 * @typedef {{rig: RigStatus, preview: {figures: Figure[], levels: Level[]},
 *   wearables: Wearables}} LiveUpdate
 * @typedef {{id: string, name: string, take: number, state: "recording" | "draining" | "complete",
 *   room: string, scenario: string, notes: string, started_at: string, awaiting: string[],
 *   participants: {pseudonym: string, role: string}[]}} Session
 * @typedef {{unsent: number, open: number, corrected: number, skipped: number,
 *   invalid: number}} TaskCounts
 * @typedef {Session & {duration_ns: number | null, gaps: number | null, tasks: TaskCounts,
 *   alarms: number,
 *   speech: {state: string, progress: number, detail: string} | null}} SessionProgress
 * @typedef {{start_ns: number, end_ns: number, cause: string, detail: string}} Gap
 * @typedef {{time_ns: number, label: string}} Marker
 * @typedef {{id: string, name: string, kind: string, samples: number, gaps: Gap[],
 *   placement: Placement | null}} StreamSummary
 * @typedef {{method: string, error_ns: number | null, drift_ppm: number | null,
 *   latency_known: boolean, latency_ns: number,
 *   latency_from: "rig" | "timecode" | "calibration" | null}} Placement
 * @typedef {Session & {markers: Marker[], streams: StreamSummary[], revision: number,
 *   timecode: {first: string, last: string}[],
 *   calibrations: (Calibration & {since_ns: number, refit: boolean})[],
 *   findings: (Finding & {start_ns: number, end_ns: number | null, preflight: boolean})[]
 * }} SessionSummary
 * @typedef {{state: string, detail: string, speaker: string, start_ns: number,
 *   url: string | null}} Task
 * @typedef {{name: string, state: string, message: string}} Service
 */

export const API = "/api/v1";
const SILENCE_MS = 3000;
const RECONNECT_MS = 700;

export class Unreachable extends Error {}

/**
 * Rejects with the hub's own explanation.
 * @param {string} method @param {string} path @param {object} [body]
 * @returns {Promise<any>}
 */
export async function call(method, path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(API + path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Unreachable("The hub does not answer.");
  });
  if (response.status === 401) location.reload();
  const content = await response.json().catch(() => null);
  if (!response.ok) throw new Error(content?.detail ?? `The hub answered ${response.status}.`);
  return content;
}

/**
 * Follows the rig for good. Null says that the hub is out of reach.
 * @param {(update: LiveUpdate | null) => void} onUpdate
 */
export function watch(onUpdate) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${API}/live`);
  // A pulled cable closes nothing, so silence counts as a close.
  let watchdog = setTimeout(giveUp, SILENCE_MS);

  function giveUp() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    onUpdate(null);
    setTimeout(() => watch(onUpdate), RECONNECT_MS);
  }

  socket.onclose = giveUp;
  socket.onmessage = (event) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    socket.send("next");
    onUpdate(JSON.parse(event.data));
  };
}
