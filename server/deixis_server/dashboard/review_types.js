/** The types of the review routes' answers, and how their times and speakers are shown. */

import { clockText } from "./dom.js";

/** @import {Gap, LiveScene, Marker, Point, Session, SessionSummary} from "./api.js" */
/**
 * @typedef {{fps: string, drop_frame: boolean, start_ns: number,
 *   map: {source: number[], target: number[]}}} TimecodeSpan
 * @typedef {Session & {duration_s: number, has_room: boolean, markers: Marker[],
 *   microphones: {stream_id: string, channel: number, name: string, speaker: string}[],
 *   gaps: (Gap & {stream: string, kind: string})[], quality: (Gap & {stream: string, kind: string})[], findings: SessionSummary["findings"],
 *   sounds: {id: string, name: string, speakers: string[]}[],
 *   worn: {id: string, name: string, kind: string, wearer: string | null}[],
 *   timecodes: TimecodeSpan[]}} ReviewedSession
 * @typedef {{words: [number, number], phrase: string, category: string, labels: string[],
 *   state: string}} Mention
 * @typedef {{id: string, speaker: string, kind: string, corrected: boolean, start: number,
 *   end: number, words: [string, number, number][], timed: boolean, references: Mention[]}} Utterance
 * @typedef {{state: string | null, turns: Utterance[]}} ReviewedTranscript
 * @typedef {{rate_hz: number, scenes: (LiveScene | null)[], notes: string[],
 *   figures: {name: string, wearer: string | null, parents: (number | null)[],
 *     head: number | null, frames: (Point[] | null)[]}[]}} Movement
 * @typedef {{start: number, end: number, text: string, colour: string, about?: string}} Item
 */

/** The length of one fetched part of the sound or the movement. */
export const WINDOW_S = 4;

/** A speaker's colour, which matches their clothes in views. @param {string | null} speaker */
export function colourOf(speaker) {
  return speaker === "main" ? "#5cc8ff" : speaker === "interlocutor" ? "#ffb454" : speaker ? "#c792ea" : "#9aa7b8";
}

/** @param {number} seconds */
export function instantText(seconds, places = 2) {
  const units = Math.round(Math.max(0, seconds) * 10 ** places);
  return clockText(units / 10 ** places) + (places ? `.${String(units % 10 ** places).padStart(places, "0")}` : "");
}

/** @param {Mention} mention */
export function referentsText({ labels }) {
  return labels.join(", ") || "no object";
}

/** The timecode span at a time. During a dropout, the previous span is extrapolated. @param {TimecodeSpan[]} spans @param {number} timeS */
function spanAt(spans, timeS) {
  return spans.filter(({ start_ns }, index) => !index || start_ns <= 1e9 * timeS).at(-1);
}

/** @param {TimecodeSpan[]} spans @param {number} timeS @returns {number | undefined} */
export function framesPerS(spans, timeS) {
  const [above, below = 1] = spanAt(spans, timeS)?.fps.split("/").map(Number) ?? [];
  return above && above / below;
}

/** The timecode label at a time, or an empty text if there is no timecode. @param {TimecodeSpan[]} spans @param {number} timeS */
export function timecodeText(spans, timeS) {
  const span = spanAt(spans, timeS);
  if (!span) return "";
  const [{ source, target }, perS] = [span.map, Math.round(framesPerS(spans, timeS) ?? 1)];
  const knot = target.slice(1, -1).filter((ns) => ns <= 1e9 * timeS).length;
  const share = (1e9 * timeS - target[knot]) / (target[knot + 1] - target[knot]);
  const dropped = span.drop_frame ? 2 : 0;
  const [minute, tenMinutes] = [60 * perS - dropped, 600 * perS - 9 * dropped];
  const day = 144 * tenMinutes;
  let count = ((Math.floor(source[knot] + share * (source[knot + 1] - source[knot]) + 1e-4) % day) + day) % day;
  count += dropped * (9 * Math.floor(count / tenMinutes) + Math.floor(Math.max((count % tenMinutes) - dropped, 0) / minute));
  const seconds = count / perS;
  const [h, m, s, f] = [seconds / 3600, (seconds / 60) % 60, seconds % 60, count % perS].map((part) => String(Math.floor(part)).padStart(2, "0"));
  return `${h}:${m}:${s}${dropped ? ";" : ":"}${f}`;
}
