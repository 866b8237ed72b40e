/** Form fields that save only changed values, and detect other people's changes. An error is shown beside its field. */

import { causeOf, Refusal } from "./api.js";
import { make } from "./dom.js";

/**
 * @typedef {Record<string, any>} Values Part of a request, as in `{pseudonyms: {main: "P01"}}`.
 * @typedef {{value: string, after: (node: Node) => void, dispatchEvent: (event: Event) => unknown}} Input
 */

/** @type {WeakMap<object, HTMLElement>} */
const refusals = new WeakMap();

/** Shows an error beside a field. An empty text removes it. @param {Pick<Input, "after">} beside @param {Record<string, () => void>} choices */
export function showRefusal(beside, text = "", choices = {}) {
  refusals.get(beside)?.remove();
  if (!text) return;
  const buttons = Object.entries(choices).map(([name, onclick]) => make("button", { type: "button", onclick }, name));
  const refusal = make("span", { className: "refusal", role: "alert" }, make("span", {}, text), ...buttons);
  refusals.set(beside, refusal);
  beside.after(refusal);
  // Only a dialog is scrolled. On the page itself, the Stop button must not move.
  if (refusal.closest("dialog")) refusal.scrollIntoView({ block: "nearest" });
}

/** @param {string} theirs */
export const conflictText = (theirs) => `Not saved. Somebody else has ${theirs ? `changed this to “${theirs}”` : "emptied this"}.`;

/** @param {unknown} value */
const isObject = (value) => Boolean(value) && typeof value === "object" && !Array.isArray(value);

/** @param {Values} a @param {Values} b @returns {Values} */
const merged = (a, b) => ({ ...a, ...Object.fromEntries(Object.entries(b).map(([key, value]) => [key, isObject(value) ? { ...a[key], ...value } : value])) });

/** @param {Values} shape @param {Values} from @returns {Values} */
const shapedAs = (shape, from) => Object.fromEntries(Object.entries(shape).map(([key, value]) => [key, isObject(value) ? shapedAs(value, from[key]) : (from[key] ?? null)]));

export class Field {
  #shown = "";
  path = "";

  /** @param {Input} input @param {Values} seen @param {(values: Values) => string} format @param {(text: string) => Values} parse It may throw. */
  constructor(input, seen, format, parse) {
    this.input = input;
    this.seen = seen;
    this.format = format;
    this.parse = parse;
    this.show(seen);
  }

  get isChanged() {
    return this.input.value !== this.#shown;
  }

  /** @param {Values} current */
  show(current) {
    this.seen = shapedAs(this.seen, current);
    this.input.value = this.format(this.seen);
    this.#shown = this.input.value;
    showRefusal(this.input);
  }

  /** Takes these as the hub's values. The typed text stays, and replaces them when it is saved. @param {Values} current */
  rebase(current) {
    const typed = this.input.value;
    this.show(current);
    this.input.value = typed;
  }
}

/**
 * A field for the one value at `path` in a request.
 * @param {Input} input @param {string[]} path @param {any} seen
 * @param {(value: any) => string} format @param {(text: string) => any} parse
 */
export function fieldAt(input, path, seen, format = (value) => value ?? "", parse = (text) => text.trim()) {
  const nested = (/** @type {any} */ value) => path.reduceRight((inner, key) => ({ [key]: inner }), value);
  const field = new Field(input, nested(seen), (values) => format(path.reduce((outer, key) => outer[key], values)), (text) => nested(parse(text)));
  return Object.assign(field, { path: path.join(".") });
}

/** @type {Promise<unknown>} */
let lastSave = Promise.resolve();

/**
 * Saves the changed fields, and returns whether that worked. Saves run one at a time, so that each sees the result of the last.
 * @param {Field[]} fields @param {(request: Values) => Promise<unknown>} send
 * @param {() => void} again For "Keep mine". @param {(field: Field) => boolean} isDue
 */
export function saveFields(fields, send, again, isDue = (field) => field.isChanged) {
  const saving = lastSave.then(async () => {
    for (const { input } of fields) showRefusal(input);
    const due = fields.filter(isDue);
    let [failing] = due;
    try {
      const wanted = due.map((field) => (failing = field).parse(field.input.value));
      [failing] = due;
      if (due.length) await send({ ...wanted.reduce(merged), seen: due.map(({ seen }) => seen).reduce(merged) });
      due.forEach((field, index) => field.rebase(wanted[index]));
      return true;
    } catch (error) {
      const current = (error instanceof Refusal && error.current) || null;
      const conflicting = current ? due.filter(({ format, seen }) => format(current) !== format(seen)) : [];
      for (const field of conflicting) showConflict(field, current ?? {}, again);
      // The hub's message names the field that it refuses.
      failing = due.find(({ path }) => path && causeOf(error).includes(`.${path}`)) ?? failing;
      if (!conflicting.length) showRefusal(failing.input, `Not saved: ${causeOf(error)}`, { "Try again": again });
      return false;
    }
  });
  lastSave = saving;
  return saving;
}

/** @param {Field} field @param {Values} current @param {() => void} again */
function showConflict(field, current, again) {
  const [{ input }, theirs] = [field, field.format(current)];
  const named = input instanceof HTMLSelectElement && [...input.options].find(({ value }) => value === theirs)?.text;
  showRefusal(input, conflictText(named || theirs), {
    "Keep theirs": () => {
      field.show(current);
      input.dispatchEvent(new Event("input", { bubbles: true }));
    },
    "Keep mine": () => {
      field.rebase(current);
      again();
    },
  });
}
