/** Saves a session's notes while they are typed, and shows other people's changes. */

import { causeOf, NotFound, Refusal } from "./api.js";
import { make, setText } from "./dom.js";
import { conflictText, showRefusal } from "./edits.js";
import { isTemporary, Outbox, pause, sendOwn } from "./outbox.js";
import { titleOf } from "./session_actions.js";

/** @import {Finding, Session} from "./api.js" */
/**
 * `text` is to replace `seen`. `sent` was sent, but not answered. `theirs` is what the hub had instead of `seen`.
 * @typedef {{sessionId: string, title: string, seen: string, text: string, sent?: string,
 *   refusal?: string, theirs?: string, isHeld?: boolean}} Draft
 */

/** @type {Outbox<Draft>} */
const drafts = new Outbox("notes");
/** The hub's notes by session, with the time at which they were read. @type {Map<string, {text: string, atMs: number}>} */
const stored = new Map();
/** @type {NotesBox[]} */
const boxes = [];

const draftOf = (/** @type {string | undefined} */ id) => drafts.items.find(({ sessionId }) => sessionId === id);

export class NotesBox {
  /** @type {Session | null} */
  #session = null;
  #shownRefusal = "";

  /** @param {HTMLTextAreaElement} input @param {HTMLElement} state */
  constructor(input = make("textarea", { maxLength: 20000 }), state = make("small")) {
    this.input = input;
    this.state = state;
    input.addEventListener("input", () => this.#session && saveNotes(this.#session, input.value));
    boxes.push(this);
  }

  /** Shows a session's notes. With null, the box keeps its text. @param {Session | null} session @param {number} askedMs */
  follow(session, askedMs) {
    this.#session = session;
    // Ignore an answer that is older than the last successful save.
    if (session && askedMs >= (stored.get(session.id)?.atMs ?? 0)) stored.set(session.id, { text: session.notes, atMs: askedMs });
    showAll();
  }

  get draft() {
    return draftOf(this.#session?.id);
  }

  show() {
    const { input, state, draft } = this;
    const refusal = draft?.refusal ?? "";
    // The error is rebuilt only when it changes, so that its buttons do not vanish during a click.
    if (refusal !== this.#shownRefusal) showRefusal(input, (this.#shownRefusal = refusal), draft && choices(draft));
    state.classList.toggle("bad", Boolean(refusal));
    if (!this.#session) return setText(state, "· for the next take");
    const text = (draft?.text ?? stored.get(this.#session.id)?.text ?? "").replace(/\r\n?/g, "\n");
    const { selectionStart, selectionEnd } = input;
    if (input.value !== text) Object.assign(input, { value: text, selectionStart, selectionEnd });
    setText(state, refusal ? "· not saved" : draft ? "· saving…" : text && "· saved");
  }
}

function showAll() {
  for (const box of boxes) box.show();
}

/** @param {Session} session @param {string} text @param {string} seen */
export function saveNotes(session, text, seen = stored.get(session.id)?.text ?? "") {
  const draft = draftOf(session.id) ?? { sessionId: session.id, title: titleOf(session), seen, text };
  revise(draft, { text, isHeld: draft.theirs !== undefined });
}

/** Warnings about unsaved notes whose box may not be visible. @param {string | undefined} recordingId @returns {Finding[]} */
export function notesFindings(recordingId) {
  const refused = drafts.items.filter(({ refusal, sessionId }) => refusal && sessionId !== recordingId);
  return refused.map(({ title }) => ({ severity: "warning", message: `Your notes on ${title} are not saved. Click its name under Sessions.` }));
}

/** @param {Draft} draft @param {Partial<Draft>} changes */
function revise(draft, changes) {
  drafts.keep(Object.assign(draft, changes));
  showAll();
}

/** @param {Draft} draft @param {string | undefined} hubText */
function finish(draft, hubText) {
  if (hubText !== undefined) stored.set(draft.sessionId, { text: hubText, atMs: performance.now() });
  drafts.drop(draft);
  showAll();
}

/** @param {Draft} draft @returns {Record<string, () => void>} */
function choices(draft) {
  const { seen, theirs } = draft;
  const send = (/** @type {string} */ text) => revise(draft, { text, seen: theirs ?? seen, refusal: "", theirs: undefined, isHeld: false });
  const discard = () => finish(draft, theirs);
  if (theirs === undefined) return { "Try again": () => send(draft.text), Discard: discard };
  const added = () => (theirs.startsWith(seen) && draft.text.startsWith(seen) ? draft.text.slice(seen.length) : draft.text);
  return { "Keep both": () => send(`${theirs}\n${added().trimStart()}`), "Keep theirs": discard, "Keep mine": () => send(draft.text) };
}

/** @param {Draft} draft */
async function send(draft) {
  // If an answer was lost, the hub may have stored the text. So the same text is sent again first.
  const sent = draft.sent ?? draft.text;
  revise(draft, { sent });
  try {
    await sendOwn("PATCH", `/sessions/${draft.sessionId}`, { notes: sent, seen: { notes: draft.seen } });
    if (!drafts.items.includes(draft)) return;
    if (draft.text === sent) finish(draft, sent);
    else revise(draft, { seen: sent, sent: undefined, refusal: "", theirs: undefined });
  } catch (error) {
    if (isTemporary(error) || !drafts.items.includes(draft)) return;
    // The notes of an erased session must not stay in the browser.
    if (error instanceof NotFound && !boxes.some((box) => box.draft === draft)) return finish(draft, undefined);
    const theirs = error instanceof Refusal ? error.current?.notes : undefined;
    const refusal = theirs === undefined ? `Not saved: ${causeOf(error)}` : conflictText(theirs);
    revise(draft, { refusal, theirs, sent: undefined, isHeld: true });
  }
}

async function keepSending() {
  for (;;) {
    for (const draft of drafts.items) if (!draft.isHeld && drafts.items.includes(draft)) await send(draft);
    await pause();
  }
}

// Retry refused drafts after a reload, because the cause may be gone, or the session may be erased.
for (const draft of drafts.items) draft.isHeld = false;
keepSending();
