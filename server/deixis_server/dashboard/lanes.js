/** Draws the lanes of the review page's timeline: an overview, a ruler, waveforms, and rows of items. */

import { inTurn, request } from "./api.js";
import { make } from "./dom.js";
import { Parts } from "./part_cache.js";
import { colourOf, instantText } from "./review_types.js";

/** @import {Player} from "./player.js" */
/** @import {Item, ReviewedSession} from "./review_types.js" */
/** @import {Frame, Lane, Timeline} from "./timeline.js" */

const [TILE_S, PEAKS_HZ] = [20, 100];
const TILE = TILE_S * PEAKS_HZ;
const STEPS_S = [0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
const [TICK_PX, LEAST_TEXT_PX] = [90, 70];
const MOST_SQUEEZE = 0.6;
const [DIM, LINE, TEXT] = ["#9aa7b8", "#2d394b", "#e9eef5"];

/** The overview of the whole session, with a frame around the part that the other lanes show. @param {Timeline} timeline @param {Lane[]} shown @returns {Lane} */
export function wholeLane(timeline, shown) {
  /** @type {Lane["draw"]} */
  const draw = (pen, { x, height }) => {
    shown.forEach(({ items = [] }, row) => {
      for (const { start, end, colour } of items) {
        pen.fillStyle = colour;
        pen.fillRect(x(start), (row * height) / shown.length, Math.max(1.5, x(end) - x(start)), height / shown.length);
      }
    });
    Object.assign(pen, { fillStyle: "#ffffff30", strokeStyle: TEXT });
    pen.rect(x(timeline.startS) + 0.5, 0.5, Math.max(2, x(timeline.spanS) - 1), height - 1);
    pen.fill();
    pen.stroke();
  };
  return { name: "Whole session", heightRem: 1.1, whole: true, draw };
}

/** @returns {Lane} */
export function rulerLane() {
  /** @type {Lane["draw"]} */
  const draw = (pen, { startS, endS, x, height }) => {
    const stepS = STEPS_S.find((each) => x(startS + each) >= TICK_PX) ?? 7200;
    for (let tick = Math.floor(startS / stepS); tick * stepS <= endS; tick++) {
      pen.fillStyle = DIM;
      pen.fillRect(x(tick * stepS), 0, 1, height);
      pen.fillText(instantText(tick * stepS, stepS < 1 ? 2 : 0), x(tick * stepS) + 4, height / 2);
    }
  };
  return { name: "", heightRem: 1.3, draw };
}

/** A lane of items. An item without length is a flag, whose text extends to the next item. @param {string} name @returns {Lane & {items: Item[]}} */
export function itemLane(name, selects = false) {
  /** @type {Lane & {items: Item[]}} */
  const lane = { name, heightRem: 1.3, selects, items: [], draw: (pen, frame) => drawItems(pen, frame, lane.items) };
  return lane;
}

/** @param {CanvasRenderingContext2D} pen @param {Frame} frame @param {Item[]} items */
function drawItems(pen, { startS, endS, width, height, x }, items) {
  const seen = items.filter(({ start, end }) => end >= startS && start <= endS);
  seen.forEach(({ start, end, text, colour }, index) => {
    const [left, right] = [x(start), x(end)];
    pen.clearRect(left, 0, right - left, height); // Otherwise overlapping items add up to a colour that hides the text.
    pen.fillStyle = `${colour}50`;
    pen.fillRect(left, 0, right - left - 1, height);
    pen.fillStyle = colour;
    pen.fillRect(left, 0, right - left > 4 || start === end ? 2 : 1, height);
    const next = seen[index + 1];
    const [from, until] = [Math.max(0, left) + 4, next ? x(next.start) : width];
    // A short text is shown whole or not at all. Of a long text, the beginning is enough.
    const room = until - from - 1;
    const fits = room >= MOST_SQUEEZE * pen.measureText(text).width;
    if (!fits && room < LEAST_TEXT_PX) return;
    pen.save();
    pen.beginPath();
    pen.rect(from, 0, room, height);
    pen.clip();
    pen.fillStyle = TEXT;
    pen.fillText(text, from, height / 2 + 1, fits ? room : undefined);
    pen.restore();
  });
}

/** The waveforms of all microphones. Their peaks are fetched a tile at a time, visible tiles first. */
export class Waveforms {
  #tiles;
  #timeline;
  #loudest = 0;
  #restUntil = 0;

  /** @param {ReviewedSession} session @param {Timeline} timeline */
  constructor({ id, duration_s, microphones }, timeline) {
    this.#timeline = timeline;
    this.#tiles = new Parts("The waveform", microphones.length && Math.ceil(duration_s / TILE_S), Infinity, (number) =>
      inTurn(async () => {
        const began = performance.now();
        const tile = new Uint8Array(await (await request("GET", `/sessions/${id}/review/peaks/${number}`)).arrayBuffer());
        // Pause for as long as the request took, because the hub may be recording.
        this.#restUntil = 2 * performance.now() - began;
        this.#loudest = tile.reduce((most, peak) => Math.max(most, peak), this.#loudest);
        setTimeout(() => timeline.refresh());
        return tile;
      }),
    );
  }

  fill() {
    const { startS, spanS } = this.#timeline;
    const first = Math.floor(startS / TILE_S);
    const numbers = Array.from({ length: Math.ceil(spanS / TILE_S) + 2 }, (_, step) => first + step);
    if (performance.now() >= this.#restUntil) this.#tiles.want(numbers);
  }

  /** @param {ReviewedSession["microphones"][0]} microphone @param {number} row @param {Player} player @returns {Lane} */
  lane({ name, speaker }, row, player) {
    const heard = make("input", { type: "checkbox", checked: player.hears(row), onchange: () => player.hear(row, heard.checked) });
    const label = make("label", { title: `Hear ${name}` }, heard, speaker || name.replace(/.*\//, ""));
    Object.assign(label.style, { color: colourOf(speaker), flexDirection: "row", alignItems: "center", gap: ".4rem" });
    /** @type {Lane["draw"]} */
    const draw = (pen, { startS, endS, width, height }) => {
      const perPx = (PEAKS_HZ * (endS - startS)) / width;
      for (let px = 0; px < width; px++) {
        const first = Math.floor(PEAKS_HZ * startS + px * perPx);
        const end = Math.max(first + 1, Math.floor(PEAKS_HZ * startS + (px + 1) * perPx));
        const peak = this.#peak(row, first, end);
        const tall = peak < 0 ? height : Math.max(1, (height * peak) / Math.max(this.#loudest, 64));
        pen.fillStyle = peak < 0 ? `${LINE}60` : peak === 255 ? "#ff5057" : colourOf(speaker);
        pen.fillRect(px, (height - tall) / 2, 1, tall);
      }
    };
    return { name: label, heightRem: 2.8, draw };
  }

  /** The peak in a range, or -1 if its tile has not arrived yet. @param {number} row @param {number} first @param {number} end */
  #peak(row, first, end) {
    let peak = -1;
    for (let number = Math.floor(first / TILE); number * TILE < end; number++) {
      const [tile, zero] = [this.#tiles.get(number), number * TILE];
      for (let at = Math.max(first - zero, 0); tile && at < Math.min(end - zero, TILE); at++) peak = Math.max(peak, tile[row * TILE + at]);
    }
    return peak;
  }
}
