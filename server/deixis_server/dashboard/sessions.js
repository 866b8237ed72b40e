/** The list of sessions, with each one's progress from transcription to verified references. */

import { attempt } from "./alarms.js";
import { API, call } from "./api.js";
import { openDeletion } from "./deletion_dialog.js";
import { openDetails } from "./details.js";
import { clockText, find, make, plural, render, setText } from "./dom.js";
import { figuresText, percent } from "./references.js";
import { followLatest } from "./session_form.js";
import { aboutText, sessionActions, titleOf } from "./session_actions.js";

/** @import {ReferenceProgress, Service, SessionProgress} from "./api.js" */

const PAGE = 15;
/** @type {Record<string, string>} */
const TITLES = { speech: "Speech", label_studio: "Label Studio" };
/** @type {Record<string, string>} */
const TONES = { ready: "good", busy: "warn", failed: "bad", absent: "dim" };

let offset = 0;
let asked = 0;
/** @type {SessionProgress | null} */
let latest = null;

/** @param {string[]} names */
const someOf = (names) => names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");

/** A summary of the last session for the top of the page, since a small screen does not show the list. */
export function lastTake() {
  if (!latest || latest.state === "recording") return null;
  const whole = latest.gaps === null ? "is being stored" : latest.gaps ? `has ${plural(latest.gaps, "gap")}` : "is complete";
  const outcome = latest.missing?.length ? `has no ${someOf(latest.missing)}` : whole;
  return `Take ${latest.take} ${outcome}${latest.alarms ? `, after ${plural(latest.alarms, "alarm")}` : ""} · ${latest.name}`;
}

/** Reloads the list. While the hub is unreachable, the list stays as it is and the alarm strip says why. */
export async function refreshSessions() {
  const [question, askedMs] = [++asked, performance.now()];
  const answers = await Promise.all([
    call("GET", `/sessions?limit=${PAGE}&offset=${offset}`),
    offset ? call("GET", "/sessions?limit=1") : null,
    call("GET", "/services"),
    call("GET", "/figures"),
  ]).catch(() => null);
  if (!answers || question !== asked) return;
  /** @type {{total: number, sessions: (SessionProgress & ReferenceProgress)[]}} */
  const page = answers[0];
  latest = (answers[1] ?? page).sessions[0] ?? null;
  followLatest(latest, askedMs);
  render(find("sessions", HTMLElement), page.sessions, () => page.sessions.map(row));
  render(find("pager", HTMLElement), [offset, page.total], () => pager(page.total));
  showServices(answers[2]);
  setText(find("figures", HTMLElement), figuresText(answers[3]));
}

/** @param {{services: Service[]} & Record<`${"labelling" | "transcripts" | "references" | "invitation"}_url`, string | null>} status */
function showServices(status) {
  const { services, labelling_url, transcripts_url, references_url, invitation_url } = status;
  for (const [id, url] of Object.entries({ labelling: labelling_url, verifying: references_url })) {
    Object.assign(find(id, HTMLAnchorElement), { hidden: !url, href: url ?? "" });
  }
  const link = (/** @type {string | null} */ href, /** @type {string} */ text) => (href ? make("a", { href, target: "_blank", rel: "noreferrer" }, text) : text);
  render(find("services", HTMLElement), status, () => [
    ...services.map(({ name, state, message }) => make("li", {}, make("b", { className: TONES[state] }, TITLES[name] ?? name), ` ${message}`)),
    ...(references_url
      ? [make("li", {}, "Annotators sign up by the ", link(invitation_url, "invitation link"), ", open ", link(transcripts_url, "transcripts"), " or ", link(references_url, "references"), ", and press Label All Tasks.")]
      : []),
  ]);
}

/** @param {number} total */
function pager(total) {
  if (!total) return ["Nothing has been recorded yet."];
  if (total <= PAGE) return [];
  const turn = (/** @type {string} */ text, /** @type {number} */ to) => {
    const onclick = () => {
      offset = to;
      refreshSessions();
    };
    return make("button", { disabled: to < 0 || to >= total, onclick }, text);
  };
  const range = `${offset + 1}–${Math.min(offset + PAGE, total)} of ${total}`;
  return [turn("Newer", offset - PAGE), range, turn("Older", offset + PAGE)];
}

/** @param {string} className @param {string} text */
const tone = (className, text) => make("span", { className }, text);

/** @param {string} text @param {string} path */
function action(text, path) {
  const onclick = () => attempt(text, () => call("POST", path).then(refreshSessions));
  return make("button", { onclick }, text);
}

/** @param {SessionProgress & ReferenceProgress} session */
function row(session) {
  const started = new Date(session.started_at).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const onclick = () => attempt("Details", () => openDetails(session.id));
  const base = `${API}/sessions/${session.id}`;
  const complete = session.state === "complete";
  const { marks, dialogs } = sessionActions(session, refreshSessions);
  const [correct, exports] = dialogs.map(([text, open]) => complete && make("button", { className: "link", onclick: open }, text));
  const erase = () => attempt("Deleting", () => openDeletion(session.id, titleOf(session), refreshSessions));
  const deletion = session.state !== "recording" && make("button", { className: "link admins", onclick: erase }, "Delete…");
  const cells = [
    [make("button", { className: "link", onclick }, titleOf(session)), make("small", {}, aboutText(session))],
    [started],
    [session.duration_ns === null ? "" : clockText(session.duration_ns / 1e9)],
    capture(session),
    transcription(session),
    correction(session, onclick),
    verification(session, onclick),
    [complete && make("a", { href: `/review?session=${session.id}` }, "Review"), correct, deletion, make("div", { className: "marks" }, ...marks)],
    [
      complete && make("a", { href: `${base}/export.zip` }, "Zip"),
      session.speech?.state === "done" && make("a", { href: `${base}/transcript`, download: `${session.name}-take${session.take}.json` }, "Transcript"),
      session.references && make("a", { href: `${base}/references`, download: `${session.name}-take${session.take}-references.json` }, "References"),
      complete && make("button", { className: "link", onclick }, "Streams…"),
      exports,
    ],
  ];
  return make("tr", { className: session.mark ? "marked" : "" }, ...cells.map((content) => make("td", {}, ...content)));
}

/** @param {SessionProgress} session */
function capture(session) {
  if (session.state === "recording") return [tone("bad", "● Recording")];
  if (session.state === "draining") {
    const waiting = tone("warn", `Waiting for ${session.awaiting.join(", ")}`);
    return [waiting, action("Close without", `/sessions/${session.id}/close`)];
  }
  if (session.gaps === null) return [tone("dim", "Checking for gaps")];
  const whole = session.gaps ? tone("warn", `Complete, ${plural(session.gaps, "gap")}`) : tone("good", "Complete");
  const outcome = session.missing?.length ? tone("bad", `Incomplete: no ${someOf(session.missing)}`) : whole;
  return [outcome, session.alarms > 0 && tone("warn", plural(session.alarms, "alarm"))];
}

/** @param {SessionProgress} session */
function transcription({ id, state, speech }) {
  if (state !== "complete") return [];
  if (!speech || speech.state === "queued") return [tone("dim", "Waiting")];
  if (speech.state === "failed") return [tone("bad", `Failed: ${speech.detail}`), action("Retry", `/sessions/${id}/transcribe`)];
  if (speech.state === "done") return [tone("good", "Done")];
  return [make("progress", { value: speech.progress }), `${Math.round(100 * speech.progress)}%`];
}

/** @param {SessionProgress & ReferenceProgress} session @param {() => void} onclick */
function correction({ speech, tasks, figures }, onclick) {
  const total = Object.values(tasks).reduce((sum, count) => sum + count);
  if (!total) return speech?.state === "done" ? [tone("dim", "No speech found")] : [];
  if (tasks.unsent === total) return [tone("dim", `${plural(total, "task")} waiting for Label Studio`)];
  return [
    make("progress", { max: total, value: tasks.corrected }),
    tone(tasks.corrected === total ? "good" : "", `${tasks.corrected} of ${total}`),
    tasks.disputed > 0 && make("button", { className: "link warn", onclick }, `${tasks.disputed} disputed`),
    tasks.skipped > 0 && tone("warn", `${tasks.skipped} skipped`),
    tasks.invalid > 0 && tone("bad", `${tasks.invalid} invalid`),
    tasks.unsent > 0 && tone("dim", `${tasks.unsent} unsent`),
    figures.word_error_rate !== null && make("small", {}, `${percent(figures.word_error_rate)} word errors`),
  ];
}

/** @param {SessionProgress & ReferenceProgress} session @param {() => void} onclick */
function verification({ id, references: job, reference_tasks: tasks, figures }, onclick) {
  if (!job) return [];
  if (job.state === "failed") return [tone("bad", `Failed: ${job.detail}`), action("Retry", `/sessions/${id}/propose`)];
  const total = Object.values(tasks).reduce((sum, count) => sum + count);
  const look = (/** @type {number} */ count, /** @type {string} */ text, className = "warn") =>
    count > 0 && make("button", { className: `link ${className}`, onclick }, `${count} ${text}`);
  const working = job.state !== "done" && tone("dim", `${job.progress < 0.5 ? "Timing words" : "Proposing"}, ${percent(job.progress)}`);
  return [
    total > 0 && make("progress", { max: total, value: tasks.verified }),
    total ? tone(tasks.verified === total ? "good" : "", `${tasks.verified} of ${total} verified`) : working || tone("dim", "Await corrected text"),
    look(tasks.disputed, "disputed"),
    look(tasks.skipped, "skipped"),
    look(tasks.invalid, "invalid", "bad"),
    look(figures.unaligned_chunks, "not aligned"),
    tasks.unsent > 0 && tone("dim", `${tasks.unsent} unsent`),
    figures.accepted !== null && make("small", {}, `${percent(figures.accepted)} of proposals accepted`),
  ];
}
