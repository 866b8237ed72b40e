/** The review page's transcript. It highlights the word that is being said, and a click jumps to a word. */

import { clockText, find, make, plural, setText } from "./dom.js";
import { colourOf, referentsText } from "./review_types.js";

/** @import {Player} from "./player.js" */
/** @import {ReviewedSession, ReviewedTranscript, Utterance} from "./review_types.js" */

// After the user scrolls, the transcript stops following the playhead for this long.
const LEFT_ALONE_MS = 4000;
const EDGE_S = 0.05;
/** @type {Record<string, string>} */
const STATES = { queued: "waiting for the worker", running: "still being transcribed", failed: "transcription failed" };
const list = find("transcript", HTMLElement);

export class Transcript {
  /** @type {Utterance[]} */
  turns = [];
  /** @type {HTMLElement[][]} */
  #words = [];
  /** @type {Element[]} */
  #marked = [];
  #followed = -1;
  #scrolledAt = -Infinity;
  #session;
  #player;

  /** @param {ReviewedSession} session @param {Player} player */
  constructor(session, player) {
    this.#session = session;
    this.#player = player;
    list.addEventListener("click", ({ target }) => {
      const at = target instanceof Element && target.closest("[data-at]")?.getAttribute("data-at");
      if (at && getSelection()?.isCollapsed) player.seek(Number(at));
    });
    for (const type of ["wheel", "touchmove", "pointerdown"]) list.addEventListener(type, () => (this.#scrolledAt = performance.now()), { passive: true });
  }

  /** @param {ReviewedTranscript} talk */
  load({ state, turns }) {
    [this.turns, this.#words, this.#followed] = [turns, [], -1];
    const rows = document.createDocumentFragment();
    for (const turn of turns) rows.append(this.#row(turn));
    list.replaceChildren(rows);
    const silent = !this.#session.microphones.length && "none, since no sound was recorded";
    const nothing = silent || (state === "done" ? "no speech was found" : "not transcribed yet");
    setText(find("talk-state", HTMLElement), [turns.length ? plural(turns.length, "utterance") : nothing, STATES[state ?? ""]].filter(Boolean).join(", "));
  }

  /** Strikes out the words in personal ranges, by the same rule by which a release masks them. @param {{start: number, end: number}[]} ranges */
  strike(ranges) {
    /** @param {number} start @param {number} end */
    const isHidden = (start, end) =>
      ranges.some((each) => Math.min(end, each.end) - Math.max(start, each.start) >= Math.min(EDGE_S, (end - start) / 2, each.end - each.start));
    this.turns.forEach(({ words }, row) => {
      words.forEach(([, start, end], index) => this.#words[row][index].classList.toggle("personal", isHidden(start, end)));
    });
  }

  /** The row of the last utterance that has begun at a time, or -1. @param {number} timeS */
  rowAt(timeS) {
    const next = this.turns.findIndex(({ start }) => start > timeS);
    return (next < 0 ? this.turns.length : next) - 1;
  }

  show() {
    const { timeS, playing } = this.#player;
    /** @type {Element[]} */
    const marked = [];
    this.turns.forEach(({ start, end, words }, row) => {
      if (timeS < start || end <= timeS) return;
      const lit = words.findIndex(([, from, to]) => from === timeS || (from <= timeS && timeS < to));
      marked.push(list.children[row], ...(lit < 0 ? [] : [this.#words[row][lit]]));
    });
    for (const each of this.#marked) if (!marked.includes(each)) each.classList.remove("now", "lit");
    for (const each of marked) if (!this.#marked.includes(each)) each.classList.add(each.parentNode === list ? "now" : "lit");
    this.#marked = marked;
    const row = this.rowAt(timeS);
    if (row === this.#followed || (playing && performance.now() - this.#scrolledAt < LEFT_ALONE_MS)) return;
    this.#followed = row;
    const item = list.children[Math.max(0, row)];
    if (!(item instanceof HTMLElement)) return;
    const below = item.offsetTop - list.scrollTop;
    if (below < 0 || below + item.offsetHeight > list.clientHeight * (playing ? 0.8 : 1)) list.scrollTop = item.offsetTop - list.clientHeight / 4;
  }

  /** @param {Utterance} turn */
  #row({ speaker, kind, corrected, start, words, timed, references }) {
    const leading = (/** @type {HTMLElement} */ element, /** @type {number} */ timeS) => (element.setAttribute("data-at", String(timeS)), element);
    const spans = words.map(([word, from]) => leading(make("span", { textContent: word }), from));
    const chips = references.map((each) => {
      for (const span of spans.slice(...each.words)) span.classList.add("referring");
      const look = { className: each.state, title: `${each.category}, ${each.state}`, tabIndex: -1 };
      return leading(make("button", look, `${each.phrase} → ${referentsText(each)}`), words[each.words[0]][1]);
    });
    const who = this.#session.participants.find(({ role }) => role === speaker)?.pseudonym;
    const notes = [who, clockText(start), kind !== "speech" && kind, corrected && "corrected", !timed && "word times are rough"];
    const heading = leading(make("small", {}, make("b", {}, speaker), ` · ${notes.filter(Boolean).join(" · ")}`), start);
    const row = make("li", {}, heading, ...spans.flatMap((span) => [span, " "]), chips.length > 0 && make("div", {}, ...chips));
    row.style.setProperty("--speaker", colourOf(speaker));
    this.#words.push(spans);
    return row;
  }
}
