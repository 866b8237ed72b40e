/** The review page's timeline: lanes on one time axis, which the user can scrub, zoom and select from. */

import { find, make } from "./dom.js";

/** @import {Player} from "./player.js" */
/** @import {Item} from "./review_types.js" */
/**
 * @typedef {{startS: number, endS: number, width: number, height: number, x: (timeS: number) => number}} Frame
 * @typedef {{name: Node | string, heightRem: number, items?: Item[], whole?: boolean, selects?: boolean,
 *   draw: (pen: CanvasRenderingContext2D, frame: Frame) => void}} Lane
 */

const [FIRST_SPAN_S, LEAST_SPAN_S] = [15, 0.5];
const NEAR_PX = 4;
const box = find("lanes", HTMLElement);
const [playhead, selected] = ["playhead", "selection"].map((id) => find(id, HTMLElement));

export class Timeline {
  startS = 0;
  /** The selected range, with its ends in the order in which they were set. @type {[number, number] | null} */
  selection = null;
  /** @type {[Lane, HTMLCanvasElement][]} */
  #lanes = [];
  #drawn = "";
  #followedS = NaN;
  #dragging = false;
  #player;

  /** @param {Player} player */
  constructor(player) {
    this.#player = player;
    this.spanS = Math.min(FIRST_SPAN_S, player.lengthS);
    box.addEventListener("wheel", (event) => this.#turn(event), { passive: false });
  }

  /** @param {Lane[]} lanes */
  add(...lanes) {
    for (const lane of lanes) {
      const [name, canvas] = [make("div", {}, lane.name), make("canvas")];
      name.style.height = canvas.style.height = `${lane.heightRem}rem`;
      canvas.dataset.lane = name.textContent ?? "";
      canvas.addEventListener("pointerdown", (event) => event.button || this.#drag(event, lane, canvas));
      canvas.addEventListener("mousemove", (event) => {
        const item = this.#itemAt(lane, event);
        Object.assign(canvas, { title: item?.about ?? item?.text ?? "" }).style.cursor = item ? "pointer" : "";
      });
      find("lane-names", HTMLElement).append(name);
      box.append(canvas);
      this.#lanes.push([lane, canvas]);
    }
  }

  /** Call this when a lane's content has changed. */
  refresh() {
    this.#drawn = "";
  }

  /** @param {number} factor Above 1 shows more. @param {number} aroundS Stays where it is. */
  zoom(factor, aroundS = this.#player.timeS) {
    const spanS = Math.min(this.#player.lengthS, Math.max(LEAST_SPAN_S, this.spanS * factor));
    const share = Math.max(0, Math.min(1, (aroundS - this.startS) / this.spanS));
    this.spanS = spanS;
    this.#pan(aroundS - share * spanS);
  }

  show() {
    const { timeS, lengthS, playing } = this.#player;
    // The lanes follow only a moving playhead, so the user can pan away from one that rests.
    if (timeS !== this.#followedS && !this.#dragging && !(this.startS <= timeS && timeS <= this.startS + this.spanS)) {
      this.#pan(timeS - this.spanS * (playing ? 0.05 : 0.3));
    }
    this.#followedS = timeS;
    const percent = (/** @type {number} */ lengthS) => `${(100 * lengthS) / this.spanS}%`;
    const [fromS, toS] = this.selection ?? [0, 0];
    playhead.style.left = percent(timeS - this.startS);
    selected.hidden = !this.selection;
    Object.assign(selected.style, { left: percent(Math.min(fromS, toS) - this.startS), width: percent(Math.abs(toS - fromS)) });
    if (this.#drawn === (this.#drawn = [this.startS, this.spanS, innerWidth, innerHeight, devicePixelRatio].join())) return;
    Object.assign(box.dataset, { start: this.startS, span: this.spanS });
    const [width, { fontSize, fontFamily }] = [box.clientWidth, getComputedStyle(box)];
    for (const [lane, canvas] of this.#lanes) {
      const [startS, spanS] = lane.whole ? [0, lengthS] : [this.startS, this.spanS];
      const height = lane.heightRem * parseFloat(fontSize);
      Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
      const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
      pen.scale(devicePixelRatio, devicePixelRatio);
      Object.assign(pen, { font: `${0.8 * parseFloat(fontSize)}px ${fontFamily}`, textBaseline: "middle" });
      lane.draw(pen, { startS, endS: startS + spanS, width, height, x: (atS) => (width * (atS - startS)) / spanS });
    }
  }

  /** @param {number} startS */
  #pan(startS) {
    this.startS = Math.max(0, Math.min(this.#player.lengthS - this.spanS, startS));
  }

  /** @param {MouseEvent} event */
  #timeAt({ clientX }, whole = false) {
    const { left, width } = box.getBoundingClientRect();
    const share = Math.max(0, Math.min(1, (clientX - left) / width));
    return whole ? share * this.#player.lengthS : this.startS + share * this.spanS;
  }

  /** @param {Lane} lane @param {MouseEvent} event */
  #itemAt({ items = [] }, event) {
    const [atS, nearS] = [this.#timeAt(event), (NEAR_PX * this.spanS) / box.clientWidth];
    const within = (/** @type {number} */ reachS) => items.find(({ start, end }) => start - reachS <= atS && atS <= end + reachS);
    return within(0) ?? within(nearS);
  }

  /** @param {WheelEvent} event */
  #turn(event) {
    event.preventDefault();
    const [across, down] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) this.#pan(this.startS + (this.spanS * (across || down)) / box.clientWidth);
    else this.zoom(Math.exp(down / 400), this.#timeAt(event));
  }

  /** A click goes to an item's start, and a drag scrubs or selects. @param {PointerEvent} first @param {Lane} lane @param {HTMLCanvasElement} canvas */
  #drag(first, lane, canvas) {
    const [selects, fromS] = [!lane.whole && (first.shiftKey || lane.selects), this.#timeAt(first, lane.whole)];
    if (!first.shiftKey) this.#player.seek(this.#itemAt(lane, first)?.start ?? fromS);
    let moved = false;
    this.#dragging = !lane.whole;
    canvas.setPointerCapture(first.pointerId);
    canvas.onpointermove = (event) => {
      if (!(moved ||= Math.abs(event.clientX - first.clientX) > NEAR_PX)) return;
      if (selects) this.selection = [fromS, this.#timeAt(event)];
      else this.#player.seek(this.#timeAt(event, lane.whole));
    };
    canvas.onlostpointercapture = () => ([canvas.onpointermove, this.#dragging] = [null, false]);
  }
}
