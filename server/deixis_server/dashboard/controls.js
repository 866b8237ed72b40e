/** The review page's buttons and keys, and its displays of the playhead's position. */

import { attempt } from "./alarms.js";
import { call } from "./api.js";
import { clockText, find, setText } from "./dom.js";
import { framesPerS, instantText, timecodeText } from "./review_types.js";

/** @import {Events} from "./events.js" */
/** @import {Player} from "./player.js" */
/** @import {ReviewedSession} from "./review_types.js" */
/** @import {Timeline} from "./timeline.js" */
/** @typedef {() => {start: number}[]} Stops */

const [play, tag] = ["play", "tag"].map((id) => find(id, HTMLButtonElement));
const [position, label, selected] = ["position", "label", "selected"].map((id) => find(id, HTMLElement));
const [goTo, volume] = ["go-to", "volume"].map((id) => find(id, HTMLInputElement));

/** Converts typed seconds, minutes:seconds or a timecode to session time. The hub converts a timecode. @param {string} sessionId @param {string} typed @returns {Promise<number>} */
export function instantOf(sessionId, typed) {
  const isClock = /^\d+(:\d+){1,2}(\.\d*)?$/.test(typed);
  const at = isClock ? typed.split(":").reduce((sum, part) => 60 * sum + Number(part), 0) : typed;
  return call("GET", `/sessions/${sessionId}/review/instant?at=${encodeURIComponent(at)}`);
}

/**
 * Connects the buttons and keys. Returns a function that updates the displays.
 * @param {ReviewedSession} session @param {Player} player @param {Timeline} timeline @param {Events} events
 * @param {{turns: Stops, references: Stops}} stops
 */
export function control(session, player, timeline, events, { turns, references }) {
  const step = (/** @type {number} */ byS) => player.seek(player.timeS + byS);
  const frameS = () => 1 / (framesPerS(session.timecodes, player.timeS) ?? 25);
  /** @param {{start: number}[]} items @param {boolean} back */
  const jump = (items, back) => {
    // During playback, skip the item that has just begun. Otherwise each jump back would return to it.
    const before = items.filter(({ start }) => start < player.timeS - (player.playing ? 0.7 : 0)).at(-1);
    const stop = back ? before : items.find(({ start }) => start > player.timeS);
    if (stop) player.seek(stop.start);
  };
  /** @type {Record<string, (shifted: boolean) => unknown>} */
  const keys = {
    " ": () => player.toggle(),
    arrowleft: (shifted) => step(shifted ? -10 : -1),
    arrowright: (shifted) => step(shifted ? 10 : 1),
    ",": () => step(-frameS()),
    ".": () => step(frameS()),
    arrowup: () => jump(turns(), true),
    arrowdown: () => jump(turns(), false),
    r: (shifted) => jump(references(), shifted),
    e: (shifted) => jump(events.all, shifted),
    home: () => player.seek(0),
    end: () => player.seek(player.lengthS),
    i: () => (timeline.selection = [player.timeS, Math.max(player.timeS, ...(timeline.selection ?? []))]),
    o: () => (timeline.selection = [Math.min(player.timeS, ...(timeline.selection ?? [])), player.timeS]),
    escape: () => (timeline.selection = null),
    "+": () => timeline.zoom(0.5),
    "=": () => timeline.zoom(0.5),
    "-": () => timeline.zoom(2),
    0: () => timeline.zoom(Infinity),
  };
  addEventListener("keydown", (event) => {
    const [act, { target }] = [keys[event.key?.toLowerCase()], event];
    const isTaken = target instanceof Element && target.matches(event.key === " " ? "input, select, button" : "input, select");
    if (!act || isTaken || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    act(event.shiftKey);
  });
  // A clicked control loses the focus, or it would take the next space bar. A click by keyboard has no `detail`.
  addEventListener("click", ({ target, detail }) => {
    if (detail && target instanceof HTMLElement && target !== goTo && !target.closest("dialog, select")) target.blur();
  });
  for (const [id, key] of Object.entries({ play: " ", "zoom-in": "+", "zoom-out": "-", "zoom-all": "0" })) {
    find(id, HTMLElement).addEventListener("click", () => keys[key](false));
  }
  volume.hidden = !session.microphones.length;
  volume.addEventListener("input", () => player.setVolume(10 ** (volume.valueAsNumber / 20)));
  tag.addEventListener("click", () => attempt("It was not tagged", () => events.tag(timeline.selection ?? []).then(() => keys.escape(false))));
  find("go", HTMLElement).addEventListener("submit", (event) => {
    event.preventDefault();
    attempt("Go to", async () => {
      player.seek(await instantOf(session.id, goTo.value.trim()));
      Object.assign(goTo, { value: "" }).blur();
    });
  });
  setText(find("length", HTMLElement), `of ${clockText(player.lengthS)}`);
  label.classList.toggle("dim", !session.timecodes.length);

  return () => {
    const endsS = [...(timeline.selection ?? [])].sort((a, b) => a - b);
    setText(play, player.isWaiting ? "Waiting" : player.playing ? "Pause" : "Play");
    setText(position, instantText(player.timeS));
    setText(label, timecodeText(session.timecodes, player.timeS) || "No timecode");
    setText(selected, endsS.map((each) => instantText(each)).join(" to "));
    tag.disabled = endsS[0] === endsS[1];
  };
}
