/** Calls the hub's routes, and defines the types of their answers. */

/**
 * @typedef {{id: string | null, name: string, kind: string, agent: string, live: boolean,
 *   state: "live" | "silent" | "not_stored" | "offline" | "missing", regular: boolean,
 *   wearer: string | null, rate_hz: number | null, last_sample_s: number | null,
 *   last_commit_s: number | null, gaps: number, frozen: boolean}} StreamStatus
 * @typedef {{id: string, name: string, take: number, elapsed_s: number, hub_epoch: string}} NowRecording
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
 * @typedef {{name: string, points: Point[], parents: (number | null)[], head: number | null,
 *   colour?: string}} Figure
 * @typedef {{stream: string, channel: string, rms_db: number, peak_db: number}} Level
 * @typedef {{wearer: string, side: string, curls: number[]}} Hand
 * @typedef {{wearer: string, features: Record<string, number>, look: [number, number] | null,
 *   ray: [Point, Point] | null}} Face
 * @typedef {{hands: Hand[], faces: Face[]}} Wearables
 * @typedef {[number, number, number, number, number, number, number]} Pose
 * @typedef {{wearer: string, origin: Point, target: string | null, label: string | null,
 *   point: Point | null}} Look
 * @typedef {{room: string, source: string, key: string, placement: Pose | null,
 *   poses: Record<string, Pose>, absent: string[], looks: Look[], outline?: string}} LiveScene
 * @typedef {{centre: Point, half_axes: Point[], colour: number[]}} OutlineBox
 * @typedef {{name: string, pose: Pose, boxes: OutlineBox[]}} OutlinedObject
 * @typedef {{room: string, objects: OutlinedObject[]}} Outline
 * @typedef {{name: string, preset: boolean, sources: string[], mocap_origin: number[] | null}} ListedRoom
 * @typedef {{rooms: ListedRoom[],
 *   scenarios: {name: string, main: string, interlocutor: string}[]}} Choices
 * @typedef {{room: string, objects: {name: string, kind: string, aliases: string[]}[]}} SceneGraph
 * @typedef {{id: string, wearer: string, by: string, side: string,
 *   spans: {target: string, label: string, start_ns: number, end_ns: number}[],
 *   unknown: {start_ns: number, end_ns: number, detail: string}[]}} TargetStream
 * @typedef {{streams: TargetStream[], notes: string[]}} TargetReport
 * @typedef {{rig: RigStatus, preview: {figures: Figure[], levels: Level[]},
 *   wearables: Wearables, scene: LiveScene | null}} LiveUpdate
 * @typedef {{id: string, name: string, take: number, state: "recording" | "draining" | "complete",
 *   room: string, scenario: string, notes: string, started_at: string, awaiting: string[],
 *   mark: string, imported: boolean, participants: {pseudonym: string, role: string}[]}} Session
 * @typedef {{word_error_rate: number | null, corrected_words: number, accepted: number | null,
 *   judged_proposals: number, added_references: number, unaligned_chunks: number,
 *   agreement: {tasks: number, identical: number | null, span_f1: number | null,
 *     category_kappa: number | null, referents: number | null}}} Figures
 * @typedef {{start: number, end: number, category: string, referents: string[]}} Label
 * @typedef {Task & {id: string, annotators: number,
 *   answers: {annotation: string, author: string, text: string, labels: Label[]}[]}} ReferenceTask
 * @typedef {{references: SessionProgress["speech"], figures: Figures, reference_tasks: {unsent: number,
 *   open: number, verified: number, disputed: number, skipped: number, invalid: number}}} ReferenceProgress
 * @typedef {{unsent: number, open: number, corrected: number, disputed: number, skipped: number,
 *   invalid: number}} TaskCounts
 * @typedef {Session & {duration_ns: number | null, gaps: number | null, tasks: TaskCounts,
 *   alarms: number, missing?: string[] | null,
 *   speech: {state: string, progress: number, detail: string} | null}} SessionProgress
 * @typedef {{start_ns: number, end_ns: number, cause: string, detail: string}} Gap
 * @typedef {{kind: string, stream_id: string, stream: string, start_ns: number, end_ns: number, detail: string}} Quality
 * @typedef {{time_ns: number, label: string}} Marker
 * @typedef {{id: string, name: string, kind: string, samples: number, gaps: Gap[],
 *   placement: Placement | null}} StreamSummary
 * @typedef {{method: string, error_ns: number | null, drift_ppm: number | null,
 *   error_without_latency_ns: number | null, latency_known: boolean, latency_ns: number,
 *   latency_from: "rig" | "timecode" | "calibration" | null}} Placement
 * @typedef {Session & {markers: Marker[], streams: StreamSummary[], revision: number,
 *   duration_ns: number, quality: Quality[],
 *   timecode: {first: string, last: string}[],
 *   calibrations: (Calibration & {since_ns: number, until_ns: number | null, refit: boolean})[],
 *   findings: (Finding & {start_ns: number, end_ns: number | null, preflight: boolean})[]
 * }} SessionSummary
 * @typedef {{state: string, detail: string, speaker: string, start_ns: number,
 *   url: string | null}} Task
 * @typedef {{kind: string, text: string, speaker: string | null}} Region
 * @typedef {Task & {id: string,
 *   answers: {annotation: string, author: string, disputed: string[], regions: Record<string, Region>}[]}} TranscriptTask
 * @typedef {{name: string, state: string, message: string}} Service
 */

export const API = "/api/v1";
const SILENCE_MS = 3000;
const RECONNECT_MS = 700;

export class Unreachable extends Error {}

export class Refusal extends Error {
  /** `current` has the present values, if an edit was refused because they have changed. @param {number} status @param {{detail?: string, current?: Record<string, any>} | null} answer */
  constructor(status = 404, answer = null) {
    super(answer?.detail ?? `The hub answered ${status}.`);
    this.status = status;
    this.current = answer?.current;
  }
}

export class NotFound extends Refusal {}

/**
 * Sends a request. If the hub refuses it, the error has the hub's own message.
 * @param {string} method @param {string} path @param {object} [content] A file goes as it is. @param {number} [withinMs]
 */
export async function request(method, path, content, withinMs) {
  const isFile = content instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const body = isFile ? content : JSON.stringify(content);
  const signal = withinMs ? AbortSignal.timeout(withinMs) : null;
  const response = await fetch(API + path, { method, headers, body, signal }).catch(() => {
    throw new Unreachable("The hub does not answer.");
  });
  if (response.status === 401) location.reload();
  if (response.ok) return response;
  throw new (response.status === 404 ? NotFound : Refusal)(response.status, await response.json().catch(() => null));
}

/**
 * A request whose answer is JSON.
 * @param {string} method @param {string} path @param {object} [body] @param {number} [withinMs]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, withinMs) {
  return (await request(method, path, body, withinMs)).json().catch(() => null);
}

/** @type {Promise<unknown>} */
let lastInTurn = Promise.resolve();

/**
 * Queues a request that keeps the hub busy. Several of them at once would delay its live updates.
 * @template Result @param {() => Promise<Result>} work
 */
export function inTurn(work) {
  const result = lastInTurn.then(work);
  lastInTurn = result.catch(() => null);
  return result;
}

/** @param {unknown} error */
export function causeOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Receives the rig's live updates, and reconnects forever. Null means that the hub cannot be reached.
 * @param {(update: LiveUpdate | null) => void} onUpdate
 */
export function watch(onUpdate) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${API}/live`);
  // A pulled cable does not close the socket, so silence counts as a close.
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
