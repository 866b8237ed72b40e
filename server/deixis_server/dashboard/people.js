/** The People page: each participant's consent and withdrawal. */

import { call, causeOf } from "./api.js";
import { find, make, plural, render, setText, sleep } from "./dom.js";
import { Field, fieldAt, saveFields } from "./edits.js";
import { showNavigation } from "./navigation.js";
import { showRecalls } from "./recalls.js";

/**
 * @typedef {{release: boolean, audio: boolean, note: string}} Consent
 * @typedef {{pseudonym: string, sessions: number, consent: Consent | null, unconfirmed: Consent | null}} Person
 * @typedef {{pseudonym: string, releases: string[], alike: string[], unnamed: string[], build_id: string | null,
 *   sessions: {id: string, name: string, take: number, others: string[]}[]}} Withdrawal
 */

const POLL_MS = 1000;
/** @type {Record<string, string>} */
const CHOICES = { audio: "Release, with audio", silent: "Release, without audio", no: "Do not release" };
const [news, dialog] = [find("news", HTMLElement), find("withdrawal", HTMLDialogElement)];

const pause = () => sleep(POLL_MS);
/** @param {string} pseudonym */
const pathOf = (pseudonym) => `/participants/${encodeURIComponent(pseudonym)}`;

/** @param {string} text @param {string} tone */
function tell(text, tone = "good") {
  news.className = tone;
  setText(news, text);
}

/** @param {string} failure @param {() => Promise<unknown>} work */
function attempt(failure, work) {
  return work().catch((error) => tell(`${failure}: ${causeOf(error)}`, "bad"));
}

/** The rows are reused, so that text that is being typed in them stays. @type {Map<string, ReturnType<typeof row>>} */
let rows = new Map();
let asked = 0;

async function load() {
  const question = ++asked;
  /** @type {Person[]} */
  const people = await call("GET", "/participants");
  if (question !== asked) return;
  rows = new Map(people.map(({ pseudonym }) => [pseudonym, rows.get(pseudonym) ?? row(pseudonym)]));
  for (const person of people) rows.get(person.pseudonym)?.show(person);
  render(find("people", HTMLElement), [...rows.keys()], () => [...rows.values()].map(({ element }) => element));
  await showRecalls();
}

const refresh = () => attempt("The participants cannot be listed", load);

/** @param {string} pseudonym */
function row(pseudonym) {
  const options = Object.entries(CHOICES).map(([value, text]) => make("option", { value }, text));
  const none = make("option", { value: "", disabled: true });
  const choice = make("select", { ariaLabel: `Consent of ${pseudonym}` }, none, ...options);
  const note = make("input", { maxLength: 20000, ariaLabel: `Note on ${pseudonym}` });
  const agreed = new Field(
    choice,
    { release: null, audio: null },
    ({ release, audio }) => (release === null ? "" : !release ? "no" : audio ? "audio" : "silent"),
    (chosen) => ({ release: chosen !== "no", audio: chosen === "audio" }),
  );
  const fields = [agreed, fieldAt(note, ["note"], "", undefined, (text) => text)];

  /** @param {Field} field */
  async function save(field) {
    asked += 1; // Ignore any list that was requested before this change.
    tell("");
    const send = (/** @type {object} */ changes) => call("PUT", `${pathOf(pseudonym)}/consent`, changes);
    const isSaved = await saveFields([field], send, () => save(field));
    if (isSaved) tell(`Saved for ${pseudonym}. It holds for releases made from now on.`);
    await refresh();
    if (!isSaved && !rows.has(pseudonym)) tell(`Not saved: ${pseudonym} has withdrawn, or is in no session any more.`, "bad");
  }

  [choice.onchange, note.onchange] = fields.map((field) => () => save(field));
  const count = make("span");
  const withdraw = make("button", { className: "admins", onclick: () => attempt("Withdrawal", () => confirmWithdrawal(pseudonym)) }, "Withdraw…");
  return {
    element: make("tr", {}, ...[pseudonym, count, choice, note, withdraw].map((each) => make("td", {}, each))),
    /** @param {Person} person */
    show({ sessions, consent, unconfirmed }) {
      setText(none, unconfirmed ? `Unconfirmed after a restore (was: ${CHOICES[agreed.format(unconfirmed)]})` : "Not recorded");
      setText(count, String(sessions));
      note.disabled = !consent;
      // A field with the focus is not updated, because the user would not notice the new value.
      for (const [index, input] of [choice, note].entries()) {
        if (!fields[index].isChanged && input !== document.activeElement) fields[index].show(consent ?? { note: unconfirmed?.note });
      }
    },
  };
}

/** @param {string} pseudonym */
async function confirmWithdrawal(pseudonym) {
  /** @type {Withdrawal} */
  const shown = await call("GET", `${pathOf(pseudonym)}/withdrawal`);
  const lost = [
    ...shown.sessions.map(({ name, take, others }) => `${name}, take ${take}${others.map((each) => `, with ${each}`).join("")}`),
    ...shown.releases.map((name) => `The hub's copy of release ${name}, and games that were dealt from it`),
    "Their consent",
  ];
  const [typed, erase] = [make("input", { autocomplete: "off" }), make("button", { className: "erase", disabled: true }, "Erase for good")];
  typed.oninput = () => (erase.disabled = typed.value.trim() !== pseudonym);
  const cancel = make("button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = make("form", {}, make("label", {}, "Type the pseudonym to confirm", typed), cancel, erase);
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    attempt("The withdrawal failed", () => withdraw(shown));
  };
  dialog.replaceChildren(
    make("h1", {}, `Withdraw ${pseudonym}`),
    make("p", {}, "This erases, here and in Label Studio, with no undo. Whole sessions are erased, since every microphone hears both people."),
    make("ul", {}, ...lost.map((text) => make("li", {}, text))),
    ...shown.alike.map((other) => make("p", { className: "warn" }, `${other} stays. If that is the same person, withdraw them too.`)),
    ...(shown.unnamed.length ? [make("p", { className: "warn" }, `These sessions have no participants listed. If this person is in one, add their pseudonym there first: ${shown.unnamed.join("; ")}.`)] : []),
    form,
  );
  dialog.showModal();
}

/** @param {Withdrawal} shown */
async function withdraw({ pseudonym, sessions }) {
  /** @type {Withdrawal} */
  const done = await call("POST", `${pathOf(pseudonym)}/withdraw`, { sessions: sessions.map(({ id }) => id) });
  const recall = done.releases.length ? ` Recall all copies of these releases: ${done.releases.join(", ")}.` : "";
  await load();
  for (;;) {
    const { state, progress, detail } = await call("GET", `/builds/${done.build_id}`);
    if (state === "failed") throw new Error(`${detail} The hub tries again when it is restarted.${recall}`);
    if (state === "done") return tell(`${pseudonym} is erased on the hub.${recall}`);
    tell(`Erasing ${pseudonym}: ${Math.round(100 * progress)}%.${recall}`, "warn");
    await pause();
  }
}

async function watchLabelStudio() {
  for (;;) {
    const { length } = await call("GET", "/evictions").catch(() => ({ length: null }));
    const waiting = `Tasks of ${plural(length, "erased or marked session")} stay in Label Studio until a worker reaches it.`;
    if (length !== null) setText(find("leaving", HTMLElement), length ? waiting : "");
    await pause();
  }
}

showNavigation();
refresh();
addEventListener("focus", refresh);
watchLabelStudio();
