/** The section of a session's details that shows one instant: its view, and the gaze and pointing targets. */

import { API, call, causeOf, inTurn, NotFound, request } from "./api.js";
import { clockText, make, render, setText } from "./dom.js";

/** @import {SessionSummary, TargetReport, TargetStream} from "./api.js" */
/** @typedef {{startS: number, endS: number, streams: TargetStream[]}} Stretch */

/** @type {Record<string, string>} */
export const CAMERAS = { main: "Main speaker’s eyes", interlocutor: "Interlocutor’s eyes", third: "Onlooker" };
const STEP_S = 0.01;
// A span begins at a sample, which can be a little after the session's start.
const SAMPLE_NS = 20e6;
// Targets are fetched for this many seconds at a time, because the hub computes them on request and may be recording.
const STRETCH_S = 120;

/** @param {SessionSummary} session @param {number} lengthS */
export function instantSection(session, lengthS) {
  const base = `/sessions/${session.id}`;
  // The instant of Stop is not a part of the session.
  const range = { min: "0", max: Math.max(0, lengthS - STEP_S).toFixed(2), step: String(STEP_S), value: "0" };
  const slider = make("input", { type: "range", ...range, ariaLabel: "Time" });
  const seconds = make("input", { id: "seconds", type: "number", ...range });
  const camera = make("select", { id: "camera" }, ...Object.entries(CAMERAS).map(([value, text]) => make("option", { value }, text)));
  const [picture, failure] = [make("canvas", { width: 640, height: 480, role: "img", ariaLabel: "The view" }), make("p", { className: "bad" })];
  const [rows, notes] = [make("tbody"), make("ul")];
  const [png, zip, graph] = ["Picture", "With depth and ids", "Scene"].map((text) => make("a", { target: "_blank" }, text));
  const query = () => `at=${slider.value}&camera=${camera.value}`;
  const stretchS = () => STRETCH_S * Math.floor(slider.valueAsNumber / STRETCH_S);
  const [heading, extent] = [make("h2", {}, "View"), make("th")];
  /** @type {Stretch} */
  let stretch = { startS: NaN, endS: NaN, streams: [] };
  let [drawing, casting] = [false, false];

  /** Fetches the view. Only one request runs at a time, so that dragging does not queue work on the hub. */
  async function draw() {
    if (drawing) return;
    let asked = "";
    picture.ariaBusy = String((drawing = true));
    const image = await inTurn(() => request("GET", `${base}/view.png?${(asked = query())}`))
      .then(async (reply) => {
        setText(heading, `View · ${decodeURIComponent(reply.headers.get("Deixis-Room") ?? "")}`);
        return createImageBitmap(await reply.blob());
      })
      .catch(causeOf);
    failure.textContent = typeof image === "string" ? image : "";
    if (typeof image === "string") picture.getContext("2d")?.reset();
    else Object.assign(picture, { width: image.width, height: image.height }).getContext("2d")?.drawImage(image, 0, 0);
    picture.ariaBusy = String((drawing = false));
    if (asked !== query() && section.isConnected) draw();
  }

  async function cast() {
    const startS = stretchS();
    if (casting || startS === stretch.startS) return;
    casting = true;
    notes.replaceChildren(make("li", { className: "dim" }, "Casting gaze and pointing…"));
    const endS = Math.min(lengthS, startS + STRETCH_S);
    /** @type {TargetReport} */
    const report = await inTurn(() => call("GET", `${base}/targets?start=${startS}&end=${endS}`)).catch((error) => {
      if (error instanceof NotFound) section.replaceChildren(make("p", { className: "dim" }, error.message));
      return { streams: [], notes: [causeOf(error)] };
    });
    [stretch, casting] = [{ startS, endS, streams: report.streams }, false];
    notes.replaceChildren(...report.notes.map((note) => make("li", { className: "warn" }, note)));
    extent.textContent = `${clockText(startS)} to ${clockText(endS)}`;
    show();
    cast();
  }

  function show() {
    const { startS, endS, streams } = stretch;
    const isCast = startS === stretchS();
    png.href = `${API}${base}/view.png?${query()}`;
    zip.href = `${API}${base}/view.zip?${query()}`;
    graph.href = `${API}${base}/scene?at=${slider.value}`;
    render(rows, startS, () => streams.map((stream) => targetRow(base, stream, stretch, seek)));
    rows.classList.toggle("stale", !isCast);
    rows.style.setProperty("--now", `${(100 * (slider.valueAsNumber - startS)) / (endS - startS)}%`);
    const timeNs = 1e9 * slider.valueAsNumber;
    streams.forEach((stream, index) => {
      const span = spansOf(stream).find(({ start_ns, end_ns }) => start_ns - SAMPLE_NS <= timeNs && timeNs <= end_ns);
      const cell = rows.children[index].children[1];
      setText(cell, span?.label ?? "");
      cell.setAttribute("title", span?.about ?? "");
    });
  }

  /** @param {number} timeS */
  function seek(timeS, typed = false) {
    slider.value = String(timeS);
    if (!typed) seconds.value = slider.value;
    show();
    draw();
    cast();
  }

  slider.addEventListener("input", () => seek(slider.valueAsNumber));
  seconds.addEventListener("input", () => seconds.value && seek(seconds.valueAsNumber, true));
  seconds.addEventListener("change", () => (seconds.value = slider.value));
  camera.addEventListener("change", () => seek(slider.valueAsNumber));
  seek(0);
  const label = (/** @type {string} */ text, /** @type {Element} */ { id }) => make("label", { htmlFor: id }, text);
  const headings = [make("th", {}, "Derived stream"), make("th", {}, "Aimed at"), extent, make("th", {}, "Download")];
  const section = make(
    "section",
    { id: "moment" },
    heading,
    make("figure", {}, picture, failure, slider),
    make(
      "div",
      {},
      make("fieldset", {}, label("Seconds", seconds), label("Camera", camera), seconds, camera),
      make("p", {}, png, zip, graph),
      make("table", {}, make("thead", {}, make("tr", {}, ...headings)), rows),
      notes,
    ),
  );
  return section;
}

/** A stream's spans, including the unknown ones, because a blank means that there was no target. @param {TargetStream} stream */
function spansOf({ spans, unknown }) {
  const hue = (/** @type {string} */ name) => [...name].reduce((sum, letter) => (31 * sum + letter.charCodeAt(0)) % 360, 0);
  return [
    ...spans.map((span) => ({ ...span, about: span.target, colour: `hsl(${hue(span.target)} 65% 62%)` })),
    ...unknown.map((span) => ({ ...span, label: "[unknown]", about: span.detail, colour: "#5b6675" })),
  ];
}

/** @param {string} base @param {TargetStream} stream @param {Stretch} stretch @param {(timeS: number) => void} seek */
function targetRow(base, stream, { startS, endS }, seek) {
  const [{ id, wearer, side, by }, spans] = [stream, spansOf(stream)];
  const track = make("canvas", { width: 600, height: 1 });
  const pen = /** @type {CanvasRenderingContext2D} */ (track.getContext("2d"));
  const perNs = track.width / (1e9 * (endS - startS));
  for (const { colour, start_ns, end_ns } of spans) {
    pen.fillStyle = colour;
    pen.fillRect((start_ns - 1e9 * startS) * perNs, 0, Math.max(1, (end_ns - start_ns) * perNs), 1);
  }
  const timeS = (/** @type {MouseEvent} */ event) => startS + ((endS - startS) * event.offsetX) / track.clientWidth;
  track.addEventListener("click", (event) => seek(timeS(event)));
  track.addEventListener("mousemove", (event) => {
    const timeNs = 1e9 * timeS(event);
    track.title = spans.find(({ start_ns, end_ns }) => start_ns <= timeNs && timeNs <= end_ns)?.label ?? "";
  });
  const links = ["parquet", "npz"].map((format) => make("a", { href: `${API}${base}/streams/${id}.${format}` }, format));
  const cells = [[[wearer, side, by].filter(Boolean).join(" ")], [], [make("div", { className: "track" }, track)], links];
  return make("tr", {}, ...cells.map((content) => make("td", {}, ...content)));
}
