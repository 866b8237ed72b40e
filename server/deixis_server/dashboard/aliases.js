/** The dialog that edits the aliases of the loaded room's objects, and mocap's origin in the room. */

import { call } from "./api.js";
import { find, make, plural } from "./dom.js";
import { fieldAt, saveFields } from "./edits.js";

/** @import {Choices, SceneGraph} from "./api.js" */

const LISTED = 200;
const dialog = find("aliases", HTMLDialogElement);

const joined = (/** @type {unknown[] | null} */ values) => values?.join(", ") ?? "";
const split = (/** @type {string} */ text) => text.split(",").map((each) => each.trim()).filter(Boolean);

/** @param {string} text */
function parseOrigin(text) {
  const numbers = split(text).map(Number);
  if (![0, 3, 7].includes(numbers.length) || !numbers.every(Number.isFinite)) throw new Error("mocap’s origin must be 3 or 7 numbers, as in 4, 0, -2.5.");
  return numbers.length ? [...numbers, 0, 0, 0, 1].slice(0, 7) : null;
}

export async function openAliases() {
  /** @type {SceneGraph} */
  const { room, objects } = await call("GET", "/scene");
  /** @type {Choices} */
  const { rooms } = await call("GET", "/rooms");
  const origin = make("input", { placeholder: "The room’s own" });
  const listed = objects.map(({ name, kind, aliases }) => {
    const input = make("input", { ariaLabel: `Aliases of ${name}` });
    const row = make("tr", {}, ...[name, kind, input].map((content) => make("td", {}, content)));
    return { row, words: () => `${name} ${kind} ${input.value}`.toLowerCase(), field: fieldAt(input, ["aliases", name], aliases, joined, split) };
  });
  const fields = [...listed.map(({ field }) => field), fieldAt(origin, ["mocap_origin"], rooms.find(({ name }) => name === room)?.mocap_origin, joined, parseOrigin)];
  const [rows, count] = [make("tbody"), make("span", { className: "dim" })];
  const search = make("input", { type: "search", placeholder: "Find an object", ariaLabel: "Find an object", autofocus: true, oninput: list });

  function list() {
    const wanted = search.value.trim().toLowerCase();
    // A row with an error stays visible, whatever is searched for.
    const refused = listed.filter(({ row }) => row.querySelector(".refusal"));
    const found = [...new Set([...refused, ...listed.filter(({ words }) => words().includes(wanted))])];
    count.textContent = found.length > LISTED ? `The first ${LISTED} of ${found.length} objects` : plural(found.length, "object");
    rows.replaceChildren(...found.slice(0, LISTED).map(({ row }) => row));
  }

  const headings = ["Object", "Kind", "Aliases, with commas between. The first is its label"].map((text) => make("th", {}, text));
  const form = make(
    "form",
    {},
    make("div", { className: "scrolls" }, make("table", {}, make("thead", {}, make("tr", {}, ...headings)), rows)),
    make("label", {}, "Mocap’s origin, from the next Load: x, y, z in metres, and any quaternion", origin),
    make("p", {}, count, make("button", {}, "Save")),
  );
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const send = (/** @type {object} */ changes) => call("PATCH", `/rooms/${encodeURIComponent(room)}`, changes);
    if (await saveFields(fields, send, () => form.requestSubmit())) return dialog.close();
    list();
    form.querySelector(".refusal")?.scrollIntoView({ block: "center" });
  });
  list();
  dialog.replaceChildren(make("h1", {}, `Objects of ${room}`, make("button", { onclick: () => dialog.close() }, "Cancel")), search, form);
  dialog.showModal();
}
