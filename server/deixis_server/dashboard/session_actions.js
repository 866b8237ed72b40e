/** The actions on a session, in its row and on its review page: mark, correct and export. */

import { attempt } from "./alarms.js";
import { call, causeOf, Refusal } from "./api.js";
import { openCorrection } from "./correction_dialog.js";
import { make } from "./dom.js";
import { conflictText } from "./edits.js";
import { openExports } from "./export_dialog.js";

/** @import {Session} from "./api.js" */

/** @type {Record<string, string>} */
export const MARKS = { sound_check: "Sound check", bad_take: "Bad take" };

/** Each session's error message, kept here so that it survives when the row is rebuilt. @type {Map<string, HTMLElement>} */
const refusals = new Map();

/** @param {{name: string, take: number}} session */
export function titleOf({ name, take }) {
  return `${name} · take ${take}`;
}

/** @param {Session} session */
export function aboutText({ participants, room, scenario }) {
  return [participants.map(({ pseudonym }) => pseudonym).join(" & "), room, scenario].filter(Boolean).join(" · ");
}

/**
 * @param {Session} session @param {(changed: Session, isCorrected: boolean) => void} onChange
 * @returns {{marks: HTMLElement[], dialogs: [string, () => void][]}}
 */
export function sessionActions(session, onChange) {
  const refusal = refusals.get(session.id) ?? make("span", { className: "refusal", role: "alert" });
  refusals.set(session.id, refusal);
  const set = async (/** @type {string} */ mark) => {
    refusal.textContent = "";
    try {
      onChange(await call("PATCH", `/sessions/${session.id}`, { mark, seen: { mark: session.mark } }), false);
    } catch (error) {
      const current = error instanceof Refusal && error.current;
      refusal.textContent = current ? conflictText(MARKS[current.mark]) : `Not saved: ${causeOf(error)}`;
      if (current) onChange({ ...session, ...current }, false);
    }
  };
  const marks = Object.entries(MARKS).map(([mark, text]) => {
    const isSet = session.mark === mark;
    const title = isSet ? "Unmark it" : "It leaves Label Studio, releases and the checklist. Nothing is deleted";
    return make("button", { className: "mark", ariaPressed: String(isSet), title, onclick: () => set(isSet ? "" : mark) }, text);
  });
  const correct = () => openCorrection(session.id, titleOf(session), (changed) => onChange(changed, true));
  return {
    marks: [...marks, refusal],
    dialogs: [
      ["Correct…", () => attempt("Correcting", correct)],
      ["Export…", () => attempt("Exporting", () => openExports(session.id, titleOf(session)))],
    ],
  };
}
