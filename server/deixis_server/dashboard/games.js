/** The Games page: deals games for people, and shows their progress. */

import { call, causeOf } from "./api.js";
import { find, make, render, setText, sleep } from "./dom.js";
import { showNavigation } from "./navigation.js";

/**
 * @typedef {"director" | "matcher"} Role
 * @typedef {{sets: Record<string, string[]>, players: string[], protocols: string[],
 *   efforts: string[], rounds: number}} Offer
 * @typedef {{id: string, board: number, made_at: string, awaiting: Role | null, done: number,
 *   of: number, right: number | null, trouble: string, links: Partial<Record<Role, string>>,
 *   setting: Record<Role | "set" | "protocol" | "descriptions", string>}} Game
 */

const REFRESH_MS = 2000;
/** @type {Record<string, string>} */
const PROTOCOLS = { STATIC: "STATIC: no questions", FULL: "FULL: any question", PARTIAL: "PARTIAL: a hint, then questions", NONE: "NONE: yes or no only" };
/** @type {Record<string, string>} */
const SOURCES = { given: "The set's own", context: "With the earlier dialogue", director: "The Director's own words" };

const CHOSEN = ["set", "protocol", "descriptions", "director", "matcher", "effort"];
const [set, protocol, descriptions, director, matcher, effort] = CHOSEN.map((id) => find(id, HTMLSelectElement));
const [news, rounds, board] = [find("news", HTMLElement), find("rounds", HTMLInputElement), find("board", HTMLInputElement)];
const [form, deal] = [find("new-game", HTMLFormElement), find("deal", HTMLButtonElement)];

/** @param {HTMLSelectElement} select @param {string[]} values @param {Record<string, string>} labels */
function fill(select, values, labels = {}) {
  const before = select.value;
  select.replaceChildren(...values.map((value) => make("option", { value }, Object.hasOwn(labels, value) ? labels[value] : value)));
  if (values.includes(before)) select.value = before;
}

/** Shows only the fields that the chosen protocol and players need. @param {Offer} offer */
function fit(offer) {
  fill(descriptions, offer.sets[set.value].filter((each) => each !== "director" || protocol.value !== "PARTIAL"), SOURCES);
  const unused = [protocol.value === "NONE", protocol.value === "STATIC" && descriptions.value !== "director", matcher.value === "person" || offer.efforts.length < 2];
  [descriptions, director, effort].forEach((each, index) => each.closest("label")?.toggleAttribute("hidden", unused[index]));
}

/** @param {string} kind @param {string} text */
function tell(kind, text) {
  news.className = kind;
  setText(news, text);
}

/** @param {Game} game @param {Role} role */
function player({ links, setting }, role) {
  const href = links[role];
  return href ? make("a", { href, target: "_blank" }, `${role === "director" ? "Director" : "Matcher"}'s link`) : setting[role] || "none";
}

/** @param {Game} game */
function row(game) {
  const { setting, done, of } = game;
  const remove = () => confirm("Delete this game, with its dialogue and results?") && call("DELETE", `/games/${game.id}`).then(refresh, (error) => tell("bad", causeOf(error)));
  const cells = [
    [new Date(game.made_at).toLocaleString(), make("small", {}, game.id)],
    [setting.set, make("small", {}, `board ${game.board}`)],
    [setting.protocol, make("small", {}, Object.hasOwn(SOURCES, setting.descriptions) ? SOURCES[setting.descriptions] : setting.descriptions)],
    [player(game, "director")],
    [player(game, "matcher")],
    game.awaiting ? [`Target ${done + 1} of ${of}, the ${game.awaiting}'s turn`, make("small", { className: "bad" }, game.trouble)] : [make("b", { className: "good" }, `${game.right} of ${of} right`)],
    [make("button", { onclick: remove }, "Delete…")],
  ];
  return make("tr", {}, ...cells.map((each) => make("td", {}, ...each)));
}

async function refresh() {
  try {
    /** @type {{total: number, games: Game[], faults: string[]}} */
    const { total, games, faults } = await call("GET", "/games");
    render(find("games", HTMLElement), games, () => games.map(row));
    setText(find("shown", HTMLElement), total > games.length ? `The newest ${games.length} of ${total}. The results have all.` : total ? "" : "None yet.");
    setText(find("faults", HTMLElement), faults.join(" "));
    find("results", HTMLElement).hidden = !total;
  } catch (error) {
    setText(find("faults", HTMLElement), causeOf(error));
  }
}

form.onsubmit = async (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  deal.disabled = true;
  tell("dim", "Dealing…");
  try {
    const chosen = Object.fromEntries(CHOSEN.map((id) => [id, find(id, HTMLSelectElement).value]));
    await call("POST", "/games", { ...chosen, rounds: rounds.valueAsNumber, board: board.value ? board.valueAsNumber : null });
    await refresh();
    tell("good", "Dealt. Give each person their link from the first row. It needs no token, and opens nothing else.");
  } catch (error) {
    tell("bad", causeOf(error));
  }
  deal.disabled = false;
};

/** @param {Offer} offer */
function showOffer(offer) {
  fill(set, Object.keys(offer.sets));
  fill(protocol, offer.protocols, PROTOCOLS);
  if (offer.protocols.includes("FULL")) protocol.value = "FULL";
  for (const each of [director, matcher]) fill(each, offer.players, { person: "A person" });
  fill(effort, offer.efforts);
  rounds.valueAsNumber = offer.rounds;
  form.onchange = () => fit(offer);
  fit(offer);
}

showNavigation();
call("GET", "/games/offer").then(showOffer, (error) => {
  form.hidden = true;
  tell("bad", causeOf(error));
});
for (;;) {
  await refresh();
  await sleep(REFRESH_MS);
}
