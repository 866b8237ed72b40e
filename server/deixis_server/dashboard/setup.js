/** The session form. It starts from the last session, and keeps edits across a reload. */

import { find, setText } from "./dom.js";
import { hasUnsavedNotes, notesOf, saveNotes } from "./notes.js";

/** @import {Session} from "./api.js" */

const DRAFT = "deixis.draft";
const ROLES = ["main", "interlocutor"];
const fieldset = find("details", HTMLFieldSetElement);
const notes = find("notes", HTMLTextAreaElement);
const notesState = find("notes-state", HTMLElement);
const field = (/** @type {string} */ id) => find(id, HTMLInputElement);
const inputs = [...fieldset.querySelectorAll("input"), notes];

/** The session that the form was last filled from; undefined until the hub has answered.
 * @type {Session | null | undefined} */
let source;
let edited = false;
/** The notes that went with Record, until its take is seen. @type {string | null} */
let sentNotes = null;
/** `last` outlasts a moment without a room. @type {{loaded: string | null, last: string | null, known: string[]}} */
let rooms = { loaded: null, last: null, known: [] };

/** @param {Session | null} latest */
export function followLatest(latest) {
  const recording = latest?.state === "recording";
  const wasRecording = source?.state === "recording";
  const details = (/** @type {Session | null | undefined} */ session) =>
    JSON.stringify([session?.id, session?.name, session?.room, session?.scenario, session?.participants]);
  const changed = source === undefined || details(source) !== details(latest) || recording !== wasRecording;
  const typedBeforeLoad = source === undefined && edited && !recording;
  source = latest;
  fieldset.disabled = recording;
  if (!changed || typedBeforeLoad) return;

  /** @type {Record<string, string | undefined>} */
  let values = { name: latest?.name, room: latest?.room, scenario: latest?.scenario };
  for (const { role, pseudonym } of latest?.participants ?? []) values[role] = pseudonym;
  const draft = JSON.parse(localStorage.getItem(DRAFT) ?? "null");
  if (latest && recording) {
    // What was typed while the hub was answering belongs to the take too.
    if (latest.notes === sentNotes && notes.value !== sentNotes) saveNotes(latest.id, notes.value);
    [values.notes, sentNotes] = [notesOf(latest), null];
  } else if (draft && draft.after === (latest?.id ?? null)) values = draft.values;
  for (const input of inputs) input.value = values[input.id] ?? "";
  if (!recording) field("room").value = sessionRoom();
}

/** A newly loaded room takes the field. @param {string | null} loaded @param {string[]} known */
export function followRoom(loaded, known) {
  const { last } = rooms;
  rooms = { loaded, last: loaded ?? last, known };
  if (!loaded || loaded === last || fieldset.disabled) return;
  if (last) fill("room", loaded);
  else field("room").value = sessionRoom();
}

/** As for the hub, case and spaces matter only where they tell two rooms apart. */
export function meantRoom() {
  const typed = field("room").value.trim();
  const plain = (/** @type {string} */ name) => name.replace(/\s/g, "").toLowerCase();
  const alike = rooms.known.filter((name) => plain(name) === plain(typed));
  return alike.length === 1 ? alike[0] : typed;
}

/** Free text is the operator's own word for it, but a room that was only picked is not the take's. */
export function sessionRoom() {
  const text = meantRoom();
  return !text || rooms.known.includes(text) ? (rooms.loaded ?? text) : text;
}

/** As if it had been typed. @param {string} id @param {string} value */
export function fill(id, value) {
  field(id).value = value;
  field(id).dispatchEvent(new Event("input"));
}

export function newSession() {
  sentNotes = notes.value;
  const text = (/** @type {string} */ id) => field(id).value.trim();
  return {
    name: text("name") || "Untitled",
    room: sessionRoom(),
    scenario: text("scenario"),
    notes: notes.value,
    participants: ROLES.filter(text).map((role) => ({ role, pseudonym: text(role) })),
  };
}

export function showNotesState() {
  const session = source?.state === "recording" ? source : null;
  if (!session) setText(notesState, "· for the next take");
  else setText(notesState, hasUnsavedNotes(session.id) ? "· saving…" : notes.value && "· saved");
}

for (const input of inputs) {
  input.addEventListener("input", () => {
    edited = true;
    if (source?.state === "recording") {
      saveNotes(source.id, notes.value);
      return showNotesState();
    }
    const values = Object.fromEntries(inputs.map((each) => [each.id, each.value]));
    localStorage.setItem(DRAFT, JSON.stringify({ after: source?.id ?? null, values }));
  });
}
