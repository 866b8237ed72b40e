/** Helpers that build the page. Text always enters it as text nodes, never as markup. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string | false | null)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id @param {new () => Kind} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`The page has no ${kind.name} #${id}.`);
  return element;
}

/** Sets a text only if it has changed, so that the user's selection stays. @param {Element} element @param {string} text */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Rebuilds an element only when its data has changed, so that a button does not vanish during a click.
 * @param {Element} element @param {unknown} data @param {() => (Node | string)[]} build
 */
export function render(element, data, build) {
  const key = JSON.stringify(data);
  if (shown.get(element) === key) return;
  shown.set(element, key);
  element.replaceChildren(...build());
}

/** @param {number} seconds */
export function clockText(seconds) {
  const whole = Math.max(0, Math.floor(seconds));
  const pair = (/** @type {number} */ value) => String(Math.floor(value) % 60).padStart(2, "0");
  return `${whole >= 3600 ? `${Math.floor(whole / 3600)}:` : ""}${pair(whole / 60)}:${pair(whole)}`;
}

/** @param {number} count @param {string} noun */
export function plural(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** Shows a dialog, which is removed from the page when it is closed. @param {string} id @param {string} title @param {Node[]} content */
export function showDialog(id, title, ...content) {
  const dialog = make("dialog", { id, onclose: () => dialog.remove() });
  dialog.append(make("h1", {}, title, make("button", { onclick: () => dialog.close() }, "Close")), ...content);
  document.getElementById(id)?.remove();
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
