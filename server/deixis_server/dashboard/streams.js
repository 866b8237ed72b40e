/** The Record page's tiles, which show the state of each stream. */

import { find, make, plural, render, setText } from "./dom.js";

/** @import {RigStatus, StreamStatus} from "./api.js" */

const FAULTS = { silent: "Silent", frozen: "Frozen", not_stored: "Not stored", offline: "Offline", missing: "Missing" };
// The order of the tiles, with the most important kinds first.
const KINDS = ["audio", "skeleton", "head_pose", "gaze", "face", "timecode", "hand", "finger_curls", "rigid_body", "marker_set"];
const container = find("streams", HTMLElement);

/** @param {RigStatus} rig */
export function showStreams(rig) {
  const rank = (/** @type {StreamStatus} */ { kind }) => (KINDS.includes(kind) ? KINDS.indexOf(kind) : KINDS.length);
  const streams = [...rig.streams].sort((a, b) => rank(a) - rank(b));
  render(container, streams.map(({ id, name }) => [id, name]), () => streams.map(tile));
  streams.forEach((stream, index) => update(container.children[index], stream, rig.recording !== null));
  const live = streams.filter((stream) => stream.live).length;
  setText(find("stream-count", HTMLElement), streams.length ? `· ${live} of ${streams.length} live${diskText(rig)}` : "");
}

/** @param {RigStatus} rig */
function diskText({ disk }) {
  if (disk?.minutes_left == null) return "";
  if (!disk.holds_database) return " · the database’s disk cannot be seen";
  return ` · disk for ${disk.minutes_left < 180 ? `${Math.round(disk.minutes_left)} min` : `${Math.round(disk.minutes_left / 60)} h`}`;
}

/** @param {StreamStatus} stream */
function tile(stream) {
  const parts = stream.name.split("/").slice(1).map((part) => part.replaceAll("_", " "));
  const own = parts.length > 1 ? parts.slice(1).join("/") : parts[0] ?? stream.name;
  const title = stream.kind === "marker_set" ? `${own} markers` : ["left", "right"].includes(own) ? `${own} ${parts[0]}` : own;
  const source = [parts.length > 1 && title === own && parts[0], stream.wearer !== own && stream.wearer, stream.agent].filter(Boolean).join(" · ");
  return make(
    "div",
    { className: "tile", title: stream.name },
    make("strong", {}, title),
    make("span", { className: "rate" }),
    make("span", { className: "agent" }, source),
    make("span", { className: "commit" }),
    make("span", { className: "gaps" }),
  );
}

/** @param {Element} element @param {StreamStatus} stream @param {boolean} recording */
function update(element, stream, recording) {
  const [, rate, , commit, gaps] = element.children;
  const state = stream.state === "live" && stream.frozen ? "frozen" : stream.state;
  element.setAttribute("data-state", state);
  setText(rate, state === "live" ? rateText(stream) : FAULTS[state]);
  if (recording) setText(commit, stream.last_commit_s === null ? "Nothing stored yet" : `Stored ${ago(stream.last_commit_s)}`);
  else if (!stream.regular) setText(commit, "Sent when it changes");
  else setText(commit, stream.last_sample_s === null ? "No sample yet" : `Heard ${ago(stream.last_sample_s)}`);
  setText(gaps, recording ? plural(stream.gaps, "gap") : "");
  gaps.classList.toggle("some", stream.gaps > 0);
}

/** @param {StreamStatus} stream */
function rateText({ rate_hz }) {
  if (rate_hz === null) return "Live";
  return rate_hz < 2000 ? `${rate_hz.toFixed(0)} Hz` : `${Number((rate_hz / 1000).toFixed(1))} kHz`;
}

/** A recent time is always "just now", because changing digits would distract the operator. @param {number} seconds */
function ago(seconds) {
  return seconds < 1.2 ? "just now" : `${seconds.toFixed(0)} s ago`;
}
