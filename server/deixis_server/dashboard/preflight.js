/** The dialog that asks for confirmation before Record, if the preflight has findings. */

import { find, make, render } from "./dom.js";
import { roomFindings } from "./rooms.js";

/** @import {Finding} from "./api.js" */

const dialog = find("preflight", HTMLDialogElement);
const list = find("preflight-findings", HTMLElement);
const go = find("record-anyway", HTMLButtonElement);

/** @type {Finding[]} */
let ofRig = [];

/** Updates the open dialog, so that a repaired fault disappears at once.
 * @param {Finding[]} latest @param {boolean} recording */
export function followFindings(latest, recording) {
  ofRig = latest;
  if (recording) dialog.close();
  if (!dialog.open) return;
  const findings = [...ofRig, ...roomFindings()];
  render(list, findings, () =>
    findings.length
      ? findings.map(({ severity, message }) => make("li", { className: severity }, message))
      : [make("li", { className: "good" }, "All is well now.")],
  );
  render(go, findings.length > 0, () => [findings.length ? "Record anyway" : "Record"]);
}

/** @returns {Promise<boolean>} */
export async function mayRecord() {
  if (!ofRig.length && !roomFindings().length) return true;
  dialog.returnValue = "";
  dialog.showModal();
  followFindings(ofRig, false);
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  return dialog.returnValue === "record";
}
