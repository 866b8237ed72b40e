/** The Access page: issues and revokes tokens, and shows the newest entries of the audit log. */

import { call, causeOf } from "./api.js";
import { find, make, setText } from "./dom.js";
import { showNavigation } from "./navigation.js";

/**
 * @typedef {{name: string, role: string, made_at: string, revoked_at: string | null,
 *   unconfirmed: boolean}} Token
 * @typedef {{at: string, name: string, address: string, action: string, method: string,
 *   path: string, status: number | null}} Entry
 */

const [news, name] = [find("news", HTMLElement), find("name", HTMLInputElement)];

/** @param {string} moment */
const when = (moment) => new Date(moment).toLocaleString();
/** @param {(Node | string)[]} cells */
const row = (...cells) => make("tr", {}, ...cells.map((each) => make("td", {}, each)));

/** Makes a change, and then reloads both lists. @param {() => Promise<(Node | string)[]>} change */
async function attempt(change) {
  try {
    news.replaceChildren(...(await change()));
    news.className = "good";
    /** @type {[Token[], {total: number, entries: Entry[]}]} */
    const [tokens, { total, entries }] = await Promise.all([call("GET", "/tokens"), call("GET", "/audit")]);
    find("tokens", HTMLElement).replaceChildren(...tokens.map(tokenRow));
    find("audit", HTMLElement).replaceChildren(...entries.map(entryRow));
    setText(find("shown", HTMLElement), total > entries.length ? `The newest ${entries.length} of ${total}. deixis audit has the rest.` : "");
  } catch (error) {
    news.className = "bad";
    news.replaceChildren(...news.querySelectorAll("code"), ` ${causeOf(error)}`);
  }
}

/** @param {Token} token */
function tokenRow({ name, role, made_at, revoked_at, unconfirmed }) {
  const revoke = async () => {
    await call("DELETE", `/tokens/${encodeURIComponent(name)}`);
    return [`${name} is revoked.`];
  };
  const onclick = () => confirm(`Revoke ${name}? Whoever uses it is cut off at once.`) && attempt(revoke);
  const approve = async () => {
    await call("POST", `/tokens/${encodeURIComponent(name)}/confirm`);
    return [`${name} works again.`];
  };
  const restored = unconfirmed && make("span", {}, " From a backup, and refused until you confirm it. ", make("button", { onclick: () => attempt(approve) }, "Confirm"));
  return row(name, role, when(made_at), revoked_at ? `Revoked ${when(revoked_at)}` : make("span", {}, make("button", { onclick }, "Revoke…"), restored));
}

/** @param {Entry} entry */
function entryRow({ at, name, address, action, method, path, status }) {
  return row(when(at), name, address, action, `${method} ${path}`, String(status ?? "none"));
}

find("new-token", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  news.replaceChildren();
  attempt(async () => {
    const made = await call("POST", "/tokens", { name: name.value, role: find("role", HTMLSelectElement).value });
    name.value = "";
    return [`Copy the token of ${made.name} now. It is not shown again: `, make("code", {}, made.token)];
  });
};

showNavigation();
attempt(async () => []);
