/** One player's page in a game. The hub stores the game and enforces its rules. */

import { find, make, plural, render, setText } from "./dom.js";

/**
 * @typedef {{candidate: number, confidence: number}} Choice
 * @typedef {{role: string, text: string}} Line
 * @typedef {{lines: Line[], choice: Choice | null}} Dialogue
 * @typedef {{view: {places: number[][]}, talks: Dialogue[]}} Round
 * @typedef {{role: "director" | "matcher", protocol: "STATIC" | "FULL" | "PARTIAL" | "NONE",
 *   is_scene: boolean, targets: number, rounds: Round[], awaiting: string | null,
 *   questions_left: number, moves: number}} PlayerView
 * @typedef {{sight: PlayerView, is_held_up: boolean, right: number | null}} Seat
 */

const POLL_MS = 600;
const AWAY = "The hub does not answer. The game is kept, and goes on when it is back.";
const TASKS = {
  director: ["Help your partner to find the framed picture. They see the pictures in another order, so numbers and positions mean nothing to them.", "Help your partner to find the bright object that is outlined in red. They see the room without those marks."],
  matcher: ["Find the picture that your partner means. They see other numbers than you do.", "Find the object that is meant. Each has a number."],
};
const QUESTIONS = { STATIC: "There are no questions.", FULL: "The Matcher may ask questions.", PARTIAL: "There is only a hint, and the Matcher may ask questions.", NONE: "There is no description. The Matcher asks, and the answer is yes or no." };

const [picture, text, confidence] = [find("picture", HTMLImageElement), find("text", HTMLInputElement), find("confidence", HTMLInputElement)];
const [saying, choosing, select] = [find("saying", HTMLFormElement), find("choosing", HTMLFormElement), find("select", HTMLButtonElement)];
const [talks, places, fault] = ["talks", "places", "fault"].map((id) => find(id, HTMLElement));

/** @type {Seat} */
let seat;
/** The clicked candidate, and the earlier target whose selection is being revised. 0 means none. */
let [picked, revised] = [0, 0];
/** The slider must be moved, or its start position would count as a confidence of 50. */
let isRated = false;
let isSending = false;

/** @param {string} path @param {RequestInit} [how] @returns {Promise<boolean>} */
async function exchange(path, how) {
  const response = await fetch(path, { cache: "no-store", ...how }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (!response?.ok || !body) {
    setText(fault, body?.detail ?? AWAY);
    return false;
  }
  if (how || fault.textContent === AWAY) setText(fault, "");
  // The answer to an earlier poll may arrive after the answer to a move.
  if (!seat || body.sight.moves >= seat.sight.moves) seat = body;
  show();
  return true;
}

/** @param {object} move */
async function send(move) {
  if (isSending) return;
  isSending = true;
  const body = JSON.stringify({ after: seat.sight.moves, ...move });
  if (await exchange("moves", { method: "POST", headers: { "Content-Type": "application/json" }, body })) {
    if (!("revisions" in move)) text.value = "";
    pick(0, 0);
  }
  isSending = false;
}

/** @param {number} candidate @param {number} target */
function pick(candidate, target) {
  if (!candidate) [isRated, confidence.value] = [false, "50"];
  [picked, revised] = [candidate, target];
  show();
}

function show() {
  const { sight } = seat;
  const round = sight.rounds[sight.rounds.length - 1];
  const [isMine, isMatcher] = [sight.awaiting === sight.role, sight.role === "matcher"];
  setText(find("title", HTMLElement), `You are the ${isMatcher ? "Matcher" : "Director"}`);
  setText(find("progress", HTMLElement), `Round ${sight.rounds.length}, target ${round.talks.length} of ${sight.targets}`);
  setText(find("rules", HTMLElement), `${TASKS[sight.role][Number(sight.is_scene)]} ${QUESTIONS[sight.protocol]}`);
  const source = `rounds/${sight.rounds.length}.png`;
  if (picture.getAttribute("src") !== source) picture.src = source;
  places.classList.toggle("round", sight.is_scene);
  render(places, [sight.moves, picked], () => round.view.places.map((each, index) => place(each, index + 1, round)));
  render(talks, sight.moves, () => {
    requestAnimationFrame(() => talks.scrollTo(0, talks.scrollHeight));
    return sight.rounds.flatMap((each, index) => each.talks.map((own, target) => talk(own, index + 1, target + 1)));
  });
  setText(find("turn", HTMLElement), prompt(round));
  const isBinary = !isMatcher && sight.protocol === "NONE";
  const wasHidden = saying.hidden;
  saying.hidden = !isMine || isBinary || (isMatcher && (!sight.questions_left || picked + revised > 0));
  if (wasHidden && !saying.hidden) text.focus({ preventScroll: true });
  find("answering", HTMLElement).hidden = !isMine || !isBinary;
  choosing.hidden = !isMine || picked + revised === 0;
  select.disabled = !picked || !isRated;
  setText(find("say", HTMLElement), isMatcher ? "Ask" : "Send");
  setText(select, `Select ${picked || ""}`);
  setText(find("sureness", HTMLElement), isRated ? `${confidence.value}% sure` : "How sure are you? Move the slider");
}

/** @param {Round} round */
function prompt(round) {
  const { sight, right } = seat;
  if (!sight.awaiting) return `The game is over, with ${right} of ${sight.targets} right${sight.rounds.length > 1 ? " in the last round" : ""}. Thank you.`;
  if (sight.awaiting !== sight.role) return seat.is_held_up ? "Your partner cannot be reached. Please tell whoever gave you the link." : "Waiting for your partner…";
  if (sight.role === "director") return round.talks[round.talks.length - 1].lines.length ? "Answer the question." : "Describe the target.";
  if (revised) return `Click the new number for target ${revised}.`;
  const asking = sight.questions_left ? `, or ask (${plural(sight.questions_left, "question")} left)` : "";
  const isLast = sight.targets > 1 && round.talks.length === sight.targets;
  return `Click a number${asking}.${isLast ? " This selection ends the round, so change earlier ones first." : ""}`;
}

/** @param {number[]} corners @param {number} number @param {Round} round */
function place([x1, y1, x2, y2], number, round) {
  const { role, awaiting } = seat.sight;
  const used = round.talks.flatMap((each, index) => (each.choice?.candidate === number ? [index + 1] : []));
  const element =
    role === "director"
      ? make("i", { className: awaiting && number === round.talks.length ? "present" : "" })
      : make("button", { ariaLabel: `Number ${number}`, ariaPressed: String(number === picked), disabled: awaiting !== role, onclick: () => pick(number, revised) }, used.length > 0 && seat.sight.targets > 1 && make("small", {}, `target ${used.join(", ")}`));
  Object.assign(element.style, { left: `${100 * x1}%`, top: `${100 * y1}%`, width: `${100 * (x2 - x1)}%`, height: `${100 * (y2 - y1)}%` });
  return element;
}

/** @param {Dialogue} own @param {number} round @param {number} target */
function talk({ lines, choice }, round, target) {
  const { role, awaiting, rounds, is_scene } = seat.sight;
  /** @param {Line} line */
  const bubble = (line) => {
    const parts = is_scene ? line.text.split("**").map((each, index) => (index % 2 ? make("mark", {}, each) : each)) : [line.text];
    return make("p", { className: line.role === role ? "own" : "" }, ...(line.text ? parts : ["(no answer)"]));
  };
  const change = awaiting === role && round === rounds.length && make("button", { className: "link", ariaLabel: `Change target ${target}`, onclick: () => pick(0, target) }, "Change");
  return make(
    "li",
    {},
    make("h2", {}, `${rounds.length > 1 ? `Round ${round}, t` : "T"}arget ${target}`),
    ...lines.filter((each) => each.text || each.role === "director").map(bubble),
    choice && make("div", {}, `Number ${choice.candidate}, ${choice.confidence}% sure `, change),
  );
}

picture.onload = () => picture.parentElement?.style.setProperty("--aspect", String(picture.naturalWidth / picture.naturalHeight));
// The next poll then requests the picture again.
picture.onerror = () => picture.removeAttribute("src");
confidence.oninput = confidence.onclick = () => {
  isRated = true;
  show();
};
saying.onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  send({ text: text.value });
};
choosing.onsubmit = (/** @type {SubmitEvent} */ event) => {
  event.preventDefault();
  const choice = { candidate: picked, confidence: confidence.valueAsNumber };
  send(revised ? { revisions: [{ target: revised, ...choice }] } : { choice });
};
find("cancel", HTMLElement).onclick = () => pick(0, 0);
for (const answer of ["yes", "no"]) find(answer, HTMLElement).onclick = () => send({ text: answer });

async function poll() {
  await exchange("sight");
  if (!seat || seat.sight.awaiting) setTimeout(poll, POLL_MS);
}

poll();
