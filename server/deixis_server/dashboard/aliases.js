/** The loaded room's objects, what people call each, and where mocap stands among them. */

import { call, causeOf } from "./api.js";
import { find, make, plural } from "./dom.js";

/** @import {Choices, SceneGraph} from "./api.js" */

const LISTED = 200;
const dialog = find("aliases", HTMLDialogElement);

export async function openAliases() {
  /** @type {SceneGraph} */
  const { room, objects } = await call("GET", "/scene");
  /** @type {Choices} */
  const { rooms } = await call("GET", "/rooms");
  const defaultValue = rooms.find(({ name }) => name === room)?.mocap_origin?.join(", ") ?? "";
  const origin = make("input", { defaultValue, placeholder: "The room’s own" });
  /** By object, as typed. @type {Map<string, string>} */
  const edits = new Map();
  const textOf = (/** @type {SceneGraph["objects"][0]} */ { name, aliases }) => edits.get(name) ?? aliases.join(", ");
  const [rows, count, failure] = [make("tbody"), make("span", { className: "dim" }), make("span", { className: "bad", role: "alert" })];
  const search = make("input", { type: "search", placeholder: "Find an object", ariaLabel: "Find an object", autofocus: true, oninput: list });

  function list() {
    const wanted = search.value.trim().toLowerCase();
    const found = objects.filter((each) => `${each.name} ${each.kind} ${textOf(each)}`.toLowerCase().includes(wanted));
    count.textContent = found.length > LISTED ? `The first ${LISTED} of ${found.length} objects` : plural(found.length, "object");
    rows.replaceChildren(...found.slice(0, LISTED).map((each) => {
      const input = make("input", { value: textOf(each), ariaLabel: `Aliases of ${each.name}` });
      input.addEventListener("input", () => edits.set(each.name, input.value));
      return make("tr", {}, ...[each.name, each.kind, input].map((content) => make("td", {}, content)));
    }));
  }

  const headings = ["Object", "Kind", "Aliases, with commas between. The first is its label"].map((text) => make("th", {}, text));
  const form = make(
    "form",
    {},
    make("div", { className: "scrolls" }, make("table", {}, make("thead", {}, make("tr", {}, ...headings)), rows)),
    make("label", {}, "Mocap’s origin, from the next Load: x, y, z in metres, and any quaternion", origin),
    make("p", {}, count, failure, make("button", {}, "Save")),
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const split = (/** @type {string} */ text) => text.split(",").map((alias) => alias.trim()).filter(Boolean);
    const aliases = Object.fromEntries([...edits].map(([name, text]) => [name, split(text)]));
    const numbers = split(origin.value).map(Number);
    if (![0, 3, 7].includes(numbers.length) || !numbers.every(Number.isFinite)) {
      return (failure.textContent = "Not saved: mocap’s origin must be 3 or 7 numbers, as in 4, 0, -2.5.");
    }
    const mocap_origin = numbers.length ? [...numbers, 0, 0, 0, 1].slice(0, 7) : null;
    call("PATCH", `/rooms/${encodeURIComponent(room)}`, { aliases, mocap_origin }).then(
      () => dialog.close(),
      (error) => (failure.textContent = `Not saved: ${causeOf(error)}`),
    );
  });
  list();
  dialog.replaceChildren(make("h1", {}, `Objects of ${room}`, make("button", { onclick: () => dialog.close() }, "Cancel")), search, form);
  dialog.showModal();
}
