/** The review page's markers, gaps, alarms and personal ranges, as lanes and as one list. */

import { attempt } from "./alarms.js";
import { call } from "./api.js";
import { find, make, plural } from "./dom.js";
import { itemLane } from "./lanes.js";
import { instantText } from "./review_types.js";

/** @import {Player} from "./player.js" */
/** @import {Item, ReviewedSession} from "./review_types.js" */

const MOST_LISTED = 500;
/** @type {Record<string, string>} */
const KINDS = { missing: "Gap of", frozen: "Frozen for", uncalibrated: "Uncalibrated for", loosely_timed: "Loosely timed for" };

/** Merges the overlapping gaps of one agent's streams into one event. @param {ReviewedSession["gaps"]} gaps @returns {Item[]} */
function outages(gaps) {
  /** @type {ReviewedSession["gaps"][]} */
  const groups = [];
  /** @type {Map<string, ReviewedSession["gaps"]>} */
  const latest = new Map();
  for (const gap of [...gaps].sort((a, b) => a.start_ns - b.start_ns)) {
    const key = `${gap.stream.split("/")[0]} ${gap.kind} ${gap.cause}`;
    const group = latest.get(key);
    if (group?.some(({ end_ns }) => gap.start_ns < end_ns)) group.push(gap);
    else latest.set(key, groups[groups.push([gap]) - 1]);
  }
  return groups.map((group) => {
    const [{ start_ns, stream, kind, cause, detail }] = group;
    const [start, end] = [start_ns / 1e9, Math.max(...group.map(({ end_ns }) => end_ns)) / 1e9];
    const streams = new Set(group.map((each) => each.stream)).size;
    const where = streams > 1 ? `${plural(streams, "stream")} of ${stream.split("/")[0]}` : stream;
    const text = `${where}: ${cause.replaceAll("_", " ")}`;
    return { start, end, text, about: `${KINDS[kind]} ${(end - start).toFixed(2)} s in ${text}. ${detail}`, colour: kind === "missing" ? "#ff5057" : "#d78cff" };
  });
}

/** Adds a count to overlapping items, because a lane shows only one text at a time. @param {Item[]} items By their starts. */
function counted(items) {
  /** @type {Item[]} */
  let open = [];
  return items.map((item) => {
    open = [...open.filter(({ end }) => end > item.start), item];
    return { about: item.text, ...item, text: open.length > 1 ? `One of ${open.length} at once: ${item.text}` : item.text };
  });
}

export class Events {
  markers = itemLane("Markers");
  gaps = itemLane("Gaps");
  quality = itemLane("Quality");
  alarms = itemLane("Alarms");
  personal = itemLane("Personal", true);
  /** @type {(Item & {id?: string})[]} */
  all = [];
  #notes;
  #path;
  #player;
  #onChange;

  /** @param {ReviewedSession} session @param {Player} player @param {() => void} onChange */
  constructor({ id, duration_s, markers, gaps, quality, findings, notes }, player, onChange) {
    this.#notes = notes;
    this.#path = `/sessions/${id}/personal`;
    this.#player = player;
    this.#onChange = onChange;
    this.markers.items = markers.map(({ time_ns, label }, index) => {
      return { start: time_ns / 1e9, end: time_ns / 1e9, text: label || `Marker ${index + 1}`, colour: "#3ddc97" };
    });
    this.gaps.items = counted(outages(gaps));
    this.quality.items = counted(outages(quality));
    const alarms = findings.map(({ start_ns, end_ns, message }) => ({ start: start_ns / 1e9, end: end_ns === null ? duration_s : end_ns / 1e9, text: message, colour: "#ff9466" }));
    this.alarms.items = counted(alarms.sort((a, b) => a.start - b.start));
    this.#list();
  }

  async load() {
    /** @type {{id: string, start: number, end: number, author: string}[]} */
    const ranges = await call("GET", this.#path);
    this.personal.items = ranges
      .map((each) => ({ ...each, text: "Personal", about: `Personal until ${instantText(each.end)}, by ${each.author}`, colour: "#ffc247" }))
      .sort((a, b) => a.start - b.start);
    this.#list();
    this.#onChange();
  }

  /** @param {number[]} endsS */
  async tag(endsS) {
    await call("POST", this.#path, { start: Math.min(...endsS), end: Math.max(...endsS) });
    await this.load();
  }

  #list() {
    this.all = [this.markers, this.gaps, this.quality, this.alarms, this.personal].flatMap(({ items }) => items).sort((a, b) => a.start - b.start);
    const listed = this.all.filter(({ id }, index) => id || index < MOST_LISTED);
    const rows = listed.map(({ id, start, text, about, colour }) => {
      const [what, untag] = [make("span", {}, about ?? text), () => call("DELETE", `${this.#path}/${id}`).then(() => this.load())];
      what.style.color = colour;
      return make(
        "li",
        {},
        make("button", { className: "link", onclick: () => this.#player.seek(start) }, instantText(start)),
        what,
        Boolean(id) && make("button", { onclick: () => attempt("It was not untagged", untag) }, "Untag"),
      );
    });
    const rest = this.all.length - listed.length;
    const note = rest ? `And ${rest} more, on the timeline.` : !rows.length && "No markers, gaps or alarms.";
    find("events", HTMLElement).replaceChildren(...(this.#notes ? [make("li", {}, make("span", { id: "session-notes" }, this.#notes))] : []), ...rows, ...(note ? [make("li", { className: "dim" }, note)] : []));
  }
}
