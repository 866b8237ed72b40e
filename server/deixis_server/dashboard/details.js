/** One session up close: its streams and gaps, its markers and notes, and tasks that need a look. */

import { attempt } from "./alarms.js";
import { API, call } from "./api.js";
import { clockText, find, make } from "./dom.js";
import { momentSection } from "./moment.js";
import { notesOf, saveNotes } from "./notes.js";
import { referenceItems, taskItem } from "./references.js";
import { syncSection, timing } from "./sync.js";

/** @import {SessionSummary, StreamSummary, Task} from "./api.js" */

const GAPS_LISTED = 5;
const dialog = find("session-details", HTMLDialogElement);

/** @param {string} sessionId */
export async function openDetails(sessionId) {
  const reload = () => attempt("Details", () => openDetails(sessionId));
  /** @type {[SessionSummary, Task[], Element[]]} */
  const [session, tasks, references] = await Promise.all([
    call("GET", `/sessions/${sessionId}`),
    call("GET", `/sessions/${sessionId}/tasks`),
    referenceItems(sessionId, reload),
  ]);
  // The form holds the notes of the session being recorded, and would overwrite these.
  const notes = make("textarea", {
    value: notesOf(session),
    maxLength: 20000,
    readOnly: session.state === "recording",
  });
  notes.addEventListener("input", () => saveNotes(sessionId, notes.value));
  const headings = ["Stream", "Samples", "Timing", "Gaps", "Download"].map((text) => make("th", {}, text));
  const markers = session.markers.map(({ time_ns, label }) => `${clockText(time_ns / 1e9)} ${label}`.trim());
  dialog.replaceChildren(
    make("h1", {}, `${session.name} · take ${session.take}`, make("button", { onclick: () => dialog.close() }, "Close")),
    detailsForm(session),
    make("ul", {}, ...tasks.filter(({ detail }) => detail).map((task) => taskItem(task)), ...references),
    viewOf(session),
    syncSection(session, reload),
    make("table", {}, make("tr", {}, ...headings), ...session.streams.map((stream) => streamRow(sessionId, stream))),
    make("div", { className: "dim" }, markers.length ? `Markers: ${markers.join(" · ")}` : "No markers."),
    make("label", {}, "Notes", notes),
  );
  if (!dialog.open) dialog.showModal();
}

/** @param {SessionSummary} session */
function viewOf(session) {
  if (session.state === "recording") return make("div", { className: "dim" }, "Views can be seen after Stop.");
  return momentSection(session, session.duration_ns / 1e9);
}

/** For the pseudonym that was left over from the last session. @param {SessionSummary} session */
function detailsForm(session) {
  const pseudonym = (/** @type {string} */ role) => session.participants.find((each) => each.role === role)?.pseudonym;
  const input = (value = "", required = false) => make("input", { value, required, maxLength: 200 });
  const [name, room, scenario] = [input(session.name, true), input(session.room), input(session.scenario)];
  const roles = { main: input(pseudonym("main")), interlocutor: input(pseudonym("interlocutor")) };
  const fields = { Name: name, "Main speaker": roles.main, Interlocutor: roles.interlocutor, Room: room, Scenario: scenario };
  const labels = Object.entries(fields).map(([text, field]) => make("label", {}, text, field));
  const form = make("form", {}, ...labels, make("button", {}, "Save"));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const participants = Object.entries(roles)
      .map(([role, field]) => ({ role, pseudonym: field.value.trim() }))
      .filter((each) => each.pseudonym);
    const changes = { name: name.value, room: room.value, scenario: scenario.value, participants };
    dialog.close();
    attempt("The details were not saved", () => call("PATCH", `/sessions/${session.id}`, changes));
  });
  return form;
}

/** @param {string} sessionId @param {StreamSummary} stream */
function streamRow(sessionId, { id, name, kind, samples, gaps, placement }) {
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
