/** Searches words or referents across sessions. The URL holds the search, so Back returns to its results. */

import { call, causeOf } from "./api.js";
import { find, make, plural } from "./dom.js";
import { aboutText, MARKS, titleOf } from "./session_actions.js";

/** @import {Session} from "./api.js" */
/**
 * @typedef {{session: Session, speaker: string, before: string, match: string, after: string,
 *   labels: string[], state: string | null, url: string}} Hit
 */

const PAGE = 25;
const pager = find("pager", HTMLElement);

/** @param {URLSearchParams} asked */
export async function search(asked) {
  const [q, among, offset] = [asked.get("q") ?? "", asked.get("among") ?? "words", Number(asked.get("offset")) || 0];
  find("query", HTMLInputElement).value = q;
  find("among", HTMLSelectElement).value = among;
  if (!q.trim()) return;
  const at = (/** @type {number} */ from) => new URLSearchParams({ q, among, offset: String(from) });
  pager.replaceChildren("Searching…");
  try {
    /** @type {{total: number, sessions: number, hits: Hit[]}} */
    const { total, sessions, hits } = await call("GET", `/search?${at(offset)}&limit=${PAGE}`);
    const shown = total > PAGE && hits.length ? `${offset + 1}–${offset + hits.length} of ` : "";
    const tally = total ? `${shown}${plural(total, "hit")} in ${plural(sessions, "session")}` : `Nothing was found among the ${among}.`;
    const turn = (/** @type {string} */ text, /** @type {number} */ to) => make("a", { href: `/study?${at(Math.max(0, to))}` }, text);
    pager.replaceChildren(tally, ...(offset ? [turn("Previous", offset - PAGE)] : []), ...(offset + PAGE < total ? [turn("Next", offset + PAGE)] : []));
    find("hits", HTMLElement).replaceChildren(...hits.map(row));
  } catch (error) {
    pager.replaceChildren(make("span", { className: "bad" }, causeOf(error)));
  }
}

/** @param {Hit} hit */
function row({ session, speaker, before, match, after, labels, state, url }) {
  const who = session.participants.find(({ role }) => role === speaker)?.pseudonym;
  const cells = [
    [titleOf(session), session.mark !== "" && make("span", { className: "warn" }, ` ${MARKS[session.mark]}`), make("small", {}, aboutText(session))],
    [who ? `${who}, ${speaker}` : speaker],
    [make("a", { href: url }, before, make("mark", {}, match), after), state !== null && make("small", {}, `→ ${labels.join(", ")} (${state})`)],
  ];
  return make("tr", {}, ...cells.map((content) => make("td", {}, ...content)));
}
