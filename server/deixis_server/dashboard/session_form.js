/** The form for the next session. It is filled from the last session, and keeps edits across a reload. */

import { find } from "./dom.js";
import { NotesBox, saveNotes } from "./notes.js";
import { ownKey } from "./outbox.js";

/** @import {Session} from "./api.js" */

/** What was typed since the session that began at `afterMs`. @typedef {{afterMs: number, values: Record<string, string>}} Draft */

const DRAFT = ownKey("draft");
const ROLES = ["main", "interlocutor"];
const fieldset = find("details", HTMLFieldSetElement);
const notes = find("notes", HTMLTextAreaElement);
const notesBox = new NotesBox(notes, find("notes-state", HTMLElement));
const field = (/** @type {string} */ id) => find(id, HTMLInputElement);
const inputs = [...fieldset.querySelectorAll("input"), notes];

/** The session that the form was last filled from; undefined until the hub has answered.
 * @type {Session | null | undefined} */
let source;
let edited = inputs.some(({ value }) => value);
/** The notes that were sent with Record, until the new session appears. */
let sentNotes = "";
/** `last` is the last loaded room, which stays set while no room is loaded. @type {{loaded: string | null, last: string | null, known: string[]}} */
let rooms = { loaded: null, last: null, known: [] };

const beganMs = (/** @type {Session | null | undefined} */ session) => (session ? Date.parse(session.started_at) : 0);

/** @returns {Draft | null} */
const storedDraft = () => JSON.parse(localStorage.getItem(DRAFT) ?? "null");

/** @param {Session | null} latest @param {number} askedMs */
export function followLatest(latest, askedMs) {
  const recording = latest?.state === "recording";
  const wasRecording = source?.state === "recording";
  const details = (/** @type {Session | null | undefined} */ session) =>
    JSON.stringify([session?.id, session?.name, session?.room, session?.scenario, session?.participants]);
  const changed = source === undefined || details(source) !== details(latest) || recording !== wasRecording;
  const typedBeforeLoad = source === undefined && edited && !recording;
  // An import or a deletion of the last session does not refill the form, because the same people are still in the lab.
  const isAside = source !== undefined && !recording && !wasRecording && latest?.id !== source?.id && (latest?.imported || beganMs(latest) < beganMs(source));
  // The draft is removed once its session begins. Otherwise it would return when that session is erased.
  if (recording || (!latest?.imported && beganMs(latest) > (storedDraft()?.afterMs ?? 0))) localStorage.removeItem(DRAFT);
  source = latest;
  fieldset.disabled = recording;
  // Notes that were typed before Record belong to this session, even if Record was pressed on another page.
  const typed = recording && !wasRecording && ![sentNotes, latest.notes].includes(notes.value);
  if (typed) saveNotes(latest, notes.value, sentNotes);
  if (recording) sentNotes = "";
  notesBox.follow(recording ? latest : null, askedMs);
  if (!changed || typedBeforeLoad || isAside) return;

  /** @type {Record<string, string | undefined>} */
  const values = { name: latest?.name, room: latest?.room, scenario: latest?.scenario };
  for (const { role, pseudonym } of latest?.participants ?? []) values[role] = pseudonym;
  Object.assign(values, recording ? { notes: notes.value } : storedDraft()?.values);
  for (const input of inputs) input.value = values[input.id] ?? "";
  if (!recording) field("room").value = sessionRoom();
}

/** Puts a newly loaded room's name into the field. @param {string | null} loaded @param {string[]} known */
export function followRoom(loaded, known) {
  const { last } = rooms;
  rooms = { loaded, last: loaded ?? last, known };
  if (!loaded || loaded === last || fieldset.disabled) return;
  if (last) fill("room", loaded);
  else field("room").value = sessionRoom();
}

/** The room that the typed name means. As on the hub, case and spaces only matter if the name is ambiguous. */
export function meantRoom() {
  const typed = field("room").value.trim();
  const plain = (/** @type {string} */ name) => name.replace(/\s/g, "").toLowerCase();
  const alike = rooms.known.filter((name) => plain(name) === plain(typed));
  return alike.length === 1 ? alike[0] : typed;
}

/** The session's room: free text as it was typed, and otherwise the loaded room, even if another one was picked. */
export function sessionRoom() {
  const text = meantRoom();
  return !text || rooms.known.includes(text) ? (rooms.loaded ?? text) : text;
}

/** A known room that is in the field but not loaded, or null. */
export function pickedRoom() {
  const text = meantRoom();
  return rooms.known.includes(text) && text !== rooms.loaded ? text : null;
}

/** Sets a field as if the value had been typed. @param {string} id @param {string} value */
export function fill(id, value) {
  field(id).value = value;
  field(id).dispatchEvent(new Event("input"));
}

export function newSession() {
  // Just after Stop, the box may still hold the notes of the last session.
  sentNotes = source?.state === "recording" ? "" : notes.value;
  const text = (/** @type {string} */ id) => field(id).value.trim();
  return {
    name: text("name") || "Untitled",
    room: sessionRoom(),
    scenario: text("scenario"),
    notes: sentNotes,
    participants: ROLES.filter(text).map((role) => ({ role, pseudonym: text(role) })),
  };
}

for (const input of inputs) {
  input.addEventListener("input", () => {
    edited = true;
    if (source?.state === "recording") return;
    const values = { ...storedDraft()?.values, [input.id]: input.value };
    localStorage.setItem(DRAFT, JSON.stringify({ afterMs: beganMs(source), values }));
  });
}
