/** Saves notes as they are typed, and shows those that others type. */

import { causeOf, NotFound, Refusal } from "./api.js";
import { make, setText } from "./dom.js";
import { overtakenText, showRefusal } from "./edits.js";
import { isTemporary, Outbox, pause, sendOwn } from "./outbox.js";
import { titleOf } from "./takes.js";

/** @import {Finding, Session} from "./api.js" */
/**
 * `text` is to replace `seen`. `sent` has had no answer. `theirs` is what the hub had in place of `seen`.
 * @typedef {{sessionId: string, title: string, seen: string, text: string, sent?: string,
 *   refusal?: string, theirs?: string, isHeld?: boolean}} Draft
 */

/** @type {Outbox<Draft>} */
const drafts = new Outbox("notes");
/** The hub's notes by session, and since when they are known. @type {Map<string, {text: string, atMs: number}>} */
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

  /** With null, the box is left alone. @param {Session | null} session @param {number} askedMs */
  follow(session, askedMs) {
    this.#session = session;
    // An answer can be older than a save that has just gone through.
    if (session && askedMs >= (stored.get(session.id)?.atMs ?? 0)) stored.set(session.id, { text: session.notes, atMs: askedMs });
    showAll();
  }

  get draft() {
    return draftOf(this.#session?.id);
  }

  show() {
    const { input, state, draft } = this;
    const refusal = draft?.refusal ?? "";
    // Built again for nothing, a button would vanish under the pointer.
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

/** Refusals whose box may be out of sight. @param {string | undefined} recordingId @returns {Finding[]} */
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
  // The hub may have stored a text whose answer was lost. Only sending the same again will tell.
  const sent = draft.sent ?? draft.text;
  revise(draft, { sent });
  try {
    await sendOwn("PATCH", `/sessions/${draft.sessionId}`, { notes: sent, seen: { notes: draft.seen } });
    if (!drafts.items.includes(draft)) return;
    if (draft.text === sent) finish(draft, sent);
    else revise(draft, { seen: sent, sent: undefined, refusal: "", theirs: undefined });
  } catch (error) {
    if (isTemporary(error) || !drafts.items.includes(draft)) return;
    // Nothing of an erased take may stay in the browser.
    if (error instanceof NotFound && !boxes.some((box) => box.draft === draft)) return finish(draft, undefined);
    const theirs = error instanceof Refusal ? error.current?.notes : undefined;
    const refusal = theirs === undefined ? `Not saved: ${causeOf(error)}` : overtakenText(theirs);
    revise(draft, { refusal, theirs, sent: undefined, isHeld: true });
  }
}

async function keepSending() {
  for (;;) {
    for (const draft of drafts.items) if (!draft.isHeld && drafts.items.includes(draft)) await send(draft);
    await pause();
  }
}

// The cause of a refusal may have gone since, or the take itself.
for (const draft of drafts.items) draft.isHeld = false;
keepSending();
