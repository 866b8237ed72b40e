/** Shows the annotators' statistics, and a session's tasks that need attention, such as disputes. */

import { call, causeOf } from "./api.js";
import { clockText, make, plural } from "./dom.js";
import { showRefusal } from "./edits.js";

/** @import {Figures, Label, ReferenceTask, Region, Task, TranscriptTask} from "./api.js" */

/** @param {number | null} share */
export const percent = (share) => (share === null ? "–" : `${Math.round(100 * share)}%`);

/** @param {Figures} figures */
export function figuresText({ word_error_rate, corrected_words, accepted, judged_proposals, added_references, agreement }) {
  const { tasks, identical, referents, category_kappa } = agreement;
  return [
    word_error_rate !== null && `Word errors: ${percent(word_error_rate)} of ${corrected_words}.`,
    accepted !== null && `Proposals accepted: ${percent(accepted)} of ${judged_proposals}, and ${added_references} added.`,
    tasks > 0 && `Annotated twice: ${plural(tasks, "task")}, ${percent(identical)} alike; the same referents ${percent(referents)}, category κ ${category_kappa?.toFixed(2) ?? "–"}.`,
  ].filter(Boolean).join(" ");
}

/** @param {Task} task @param {Element[]} more */
export function taskItem({ state, detail, speaker, start_ns, url }, ...more) {
  const text = `${speaker} at ${clockText(start_ns / 1e9)}: ${detail} `;
  const link = url && make("a", { href: url, target: "_blank", rel: "noreferrer" }, "Open the task");
  return make("li", { className: state === "invalid" ? "bad" : "warn" }, text, link, ...more);
}

/** @param {string} sessionId @param {() => void} reload */
export async function referenceItems(sessionId, reload) {
  /** @type {[ReferenceTask[], {segments: {speaker: string, start: number, alignment_problem: string}[]}]} */
  const [tasks, { segments }] = await Promise.all([
    call("GET", `/sessions/${sessionId}/reference-tasks`),
    call("GET", `/sessions/${sessionId}/transcript`),
  ]);
  const unaligned = segments.filter((each) => each.alignment_problem);
  return [
    ...unaligned.map((each) => make("li", { className: "warn" }, `${each.speaker} at ${clockText(each.start)}: ${each.alignment_problem}`)),
    ...tasks.filter(({ detail }) => detail).map((task) => taskItem(task, ...(task.state === "disputed" ? [dispute(task, reload)] : []))),
  ];
}

/** Shows a dispute. Only the labels that differ between the answers are listed. @param {ReferenceTask} task @param {() => void} reload */
function dispute(task, reload) {
  const { answers } = task;
  const said = (/** @type {Label} */ { start, end, category, referents }) =>
    `“${[...answers[0].text].slice(start, end).join("")}” ${category} → ${[...referents].sort().join(", ") || "no object"}`;
  const same = (/** @type {Label} */ one) => (/** @type {Label} */ other) => one.start === other.start && said(one) === said(other);
  const texts = answers.map(({ labels }) => {
    const own = labels.filter((label) => !answers.every((other) => other.labels.some(same(label))));
    return own.map(said).join("; ") || "no such reference";
  });
  return make("div", { className: "dispute" }, make("q", {}, answers[0].text), ...choices("reference-tasks", task, texts, reload));
}

/** @param {TranscriptTask} task @param {() => void} reload */
export function transcriptDispute(task, reload) {
  const said = (/** @type {Region | undefined} */ region) =>
    region ? `${region.speaker ? `${region.speaker}: ` : ""}${region.kind === "speech" ? `“${region.text}”` : region.kind}` : "deleted a region";
  const texts = task.answers.map(({ regions, disputed }) => disputed.map((key) => said(regions[key])).join("; "));
  const hint = new Set(texts.filter(Boolean)).size === 1 && make("p", {}, "Only the edges of the regions differ. Open the task to compare them.");
  return make("div", { className: "dispute" }, hint, ...choices("tasks", task, texts, reload));
}

/** A Choose button for each answer that has a text. @param {string} route @param {ReferenceTask | TranscriptTask} task @param {string[]} texts @param {() => void} reload */
function choices(route, { id, state, answers }, texts, reload) {
  return answers.map(({ annotation, author }, index) => {
    const answer = make("span", {}, ` ${author}: ${texts[index]}`);
    const refuse = (/** @type {unknown} */ error) => showRefusal(answer, causeOf(error), { "Read it again": reload });
    const onclick = () => call("POST", `/${route}/${id}/settle`, { annotation, seen: { state, answers } }).then(reload, refuse);
    return texts[index] !== "" && make("p", {}, make("button", { onclick }, "Choose"), answer);
  });
}
