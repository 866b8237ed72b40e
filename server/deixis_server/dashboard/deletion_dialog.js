/** The dialog that deletes a session permanently, after listing what is deleted with it. */

import { call, causeOf } from "./api.js";
import { make, showDialog, sleep } from "./dom.js";

const pause = () => sleep(500);

/** @typedef {{sessions: {name: string, others: string[]}[], releases: string[]}} Erasure */

/** @param {string} sessionId @param {string} title @param {() => void} onDeleted */
export async function openDeletion(sessionId, title, onDeleted) {
  /** @type {Erasure} */
  const { sessions, releases } = await call("GET", `/sessions/${sessionId}/deletion`);
  const [{ name, others }] = sessions;
  const lost = [
    `Its samples${others.length ? `, of ${others.join(" and ")}` : ""}`,
    "Its transcript, references and exports, and its tasks in Label Studio with their answers",
    ...releases.map((release) => `The hub's copy of release ${release}, and games that were dealt from it`),
  ];
  const [typed, erase] = [make("input", { autocomplete: "off", autofocus: true }), make("button", { className: "erase", disabled: true }, "Delete for good")];
  typed.oninput = () => (erase.disabled = typed.value.trim() !== name.trim());
  const failure = make("p", { className: "bad", role: "alert" });
  const form = make("form", {}, make("label", {}, `Type its name, ${name}, to confirm`, typed), erase);
  form.onsubmit = async (event) => {
    event.preventDefault();
    erase.disabled = true;
    try {
      const { build_id } = await call("DELETE", `/sessions/${sessionId}`);
      onDeleted();
      const bar = make("progress", { value: 0 });
      form.replaceWith(make("p", {}, "Deleted. The hub frees its disk, also if you close this. ", bar));
      for (let state = "queued"; state !== "done" && dialog.open; await pause()) {
        const build = await call("GET", `/builds/${build_id}`);
        if (build.state === "failed") throw new Error(`${build.detail} The hub tries again when it is restarted.`);
        [state, bar.value] = [build.state, build.progress];
      }
      dialog.close();
    } catch (error) {
      [failure.textContent, erase.disabled] = [causeOf(error), false];
    }
  };
  const dialog = showDialog(
    "deletion",
    `Delete ${title}`,
    make("p", {}, "This erases, with no undo:"),
    make("ul", {}, ...lost.map((text) => make("li", {}, text))),
    make("p", { className: "dim" }, "To keep the take but leave it out of tasks and releases, mark it as a bad take instead."),
    form,
    failure,
  );
}
