/** The dialog with a session's details: its streams, gaps, markers, notes, and tasks that need attention. */

import { attempt } from "./alarms.js";
import { API, call } from "./api.js";
import { clockText, find, make } from "./dom.js";
import { fieldAt, saveFields } from "./edits.js";
import { instantSection } from "./instant_view.js";
import { NotesBox } from "./notes.js";
import { referenceItems, taskItem, transcriptDispute } from "./references.js";
import { syncSection, timing } from "./sync.js";

/** @import {SessionSummary, StreamSummary, TranscriptTask} from "./api.js" */

const GAPS_LISTED = 5;
const dialog = find("session-details", HTMLDialogElement);
const notes = new NotesBox();

/** @param {string} sessionId */
export async function openDetails(sessionId) {
  const reload = () => attempt("Details", () => openDetails(sessionId));
  const askedMs = performance.now();
  /** @type {[SessionSummary, TranscriptTask[], Element[]]} */
  const [session, tasks, references] = await Promise.all([
    call("GET", `/sessions/${sessionId}`),
    call("GET", `/sessions/${sessionId}/tasks`),
    referenceItems(sessionId, reload),
  ]);
  notes.follow(null, askedMs);
  const headings = ["Stream", "Samples", "Timing", "Gaps and quality", "Download"].map((text) => make("th", {}, text));
  const markers = session.markers.map(({ time_ns, label }) => `${clockText(time_ns / 1e9)} ${label}`.trim());
  dialog.replaceChildren(
    make("h1", {}, `${session.name} · take ${session.take}`, make("button", { onclick: () => dialog.close() }, "Close")),
    detailsForm(session),
    make("ul", {}, ...tasks.filter(({ detail }) => detail).map((task) => taskItem(task, ...(task.state === "disputed" ? [transcriptDispute(task, reload)] : []))), ...references),
    viewOf(session),
    syncSection(session, reload),
    make("table", {}, make("tr", {}, ...headings), ...session.quality.filter(({ stream_id }) => !stream_id).map(absentRow), ...session.streams.map((stream) => streamRow(session, stream))),
    make("div", { className: "dim" }, markers.length ? `Markers: ${markers.join(" · ")}` : "No markers."),
    make("label", {}, make("span", {}, "Notes ", notes.state), notes.input),
  );
  if (!dialog.open) dialog.showModal();
  notes.follow(session, askedMs);
}

/** @param {SessionSummary} session */
function viewOf(session) {
  if (session.state === "recording") return make("div", { className: "dim" }, "Views can be seen after Stop.");
  return instantSection(session, session.duration_ns / 1e9);
}

/** Edits the name, pseudonyms, room and scenario, which may be left over from the previous session. @param {SessionSummary} session */
function detailsForm(session) {
  const pseudonym = (/** @type {string} */ role) => session.participants.find((each) => each.role === role)?.pseudonym;
  /** @type {[string, string[], string | undefined][]} */
  const listed = [
    ["Name", ["name"], session.name],
    ["Main speaker", ["pseudonyms", "main"], pseudonym("main")],
    ["Interlocutor", ["pseudonyms", "interlocutor"], pseudonym("interlocutor")],
    ["Room", ["room"], session.room],
    ["Scenario", ["scenario"], session.scenario],
  ];
  const form = make("form");
  const fields = listed.map(([text, path, seen]) => {
    const input = make("input", { required: text === "Name", maxLength: 200 });
    form.append(make("label", {}, text, input));
    return fieldAt(input, path, seen);
  });
  form.append(make("button", {}, "Save"));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const send = (/** @type {object} */ changes) => call("PATCH", `/sessions/${session.id}`, changes);
    if (await saveFields(fields, send, () => form.requestSubmit())) dialog.close();
  });
  return form;
}

/** @param {{stream: string, detail: string}} absent */
function absentRow({ stream, detail }) {
  return make("tr", { className: "bad" }, ...[stream, "0", "", detail, ""].map((text) => make("td", {}, text)));
}

/** @param {SessionSummary} session @param {StreamSummary} stream */
function streamRow({ id: sessionId, quality }, { id, name, kind, samples, placement }) {
  const gaps = quality.filter(({ stream_id }) => stream_id === id);
  const listed = gaps.slice(0, GAPS_LISTED).map(({ start_ns, end_ns, detail }) =>
    make("div", { className: "warn" }, `${clockText(start_ns / 1e9)}, ${((end_ns - start_ns) / 1e9).toFixed(2)} s: ${detail}`),
  );
  const formats = kind === "audio" ? ["wav", "npz"] : ["parquet", "npz"];
  const cells = [
    [name],
    [samples.toLocaleString()],
    timing(placement),
    gaps.length ? [...listed, gaps.length > GAPS_LISTED && `and ${gaps.length - GAPS_LISTED} more`] : ["None"],
    formats.map((format) => make("a", { href: `${API}/sessions/${sessionId}/streams/${id}.${format}` }, format)),
  ];
  return make("tr", {}, ...cells.map((content) => make("td", {}, ...content)));
}
