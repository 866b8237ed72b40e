/** The dialog that exports a session in a format, shows the progress, and offers the file. */

import { API, call, causeOf, Unreachable } from "./api.js";
import { make, showDialog, sleep } from "./dom.js";

/** @typedef {{id: string, state: string, progress: number, detail: string, file_name: string, size: number, result: {note?: string}}} Build */

const POLL_MS = 500;
/** The ids of the started exports, so that they are still shown when the dialog is opened again. @type {Map<string, string>} */
const started = new Map();

/** @param {string} sessionId @param {string} title */
export async function openExports(sessionId, title) {
  /** @type {{name: string, about: string}[]} */
  const formats = await call("GET", "/export-formats");
  const rows = formats.map(({ name, about }) => make("tr", {}, make("td", {}, make("b", {}, name)), make("td", { className: "dim" }, about), cellOf(sessionId, name)));
  const note = "Exports are not masked: they hold personal ranges too. A file is kept for a day.";
  showDialog("exports", `Export ${title}`, make("table", {}, ...rows), make("p", { className: "dim" }, note));
}

/** @param {string} sessionId @param {string} format */
function cellOf(sessionId, format) {
  const key = `${sessionId} ${format}`;
  const start = make("button", { ariaLabel: `Export ${format}`, onclick: () => show(call("POST", `/sessions/${sessionId}/exports`, { format })) }, "Export");
  const cell = make("td", {}, start);
  /** @param {Promise<Build>} asked */
  async function show(asked) {
    try {
      started.set(key, (await asked).id);
      const status = await follow(cell, await asked);
      if (cell.isConnected) cell.replaceChildren(...offer(status, show));
    } catch (error) {
      started.delete(key);
      cell.replaceChildren(start, make("small", { className: "bad", role: "alert" }, causeOf(error)));
    }
  }
  if (started.has(key)) show(call("GET", `/builds/${started.get(key)}`));
  return cell;
}

/** Shows an export's progress until it is done, or its dialog is closed. @param {HTMLElement} cell @param {Build} status */
async function follow(cell, status) {
  const [bar, doing] = [make("progress"), make("small")];
  cell.replaceChildren(bar, doing);
  while (cell.isConnected && (status.state === "queued" || status.state === "running")) {
    bar.value = status.progress;
    doing.textContent = status.state === "queued" ? "Waiting its turn" : `${Math.round(100 * status.progress)}% ${status.detail}`;
    await sleep(POLL_MS);
    // Keep waiting if the hub is unreachable, because it resumes the export after a restart.
    status = await call("GET", `/builds/${status.id}`).catch((error) => (error instanceof Unreachable ? status : Promise.reject(error)));
  }
  if (status.state === "failed") throw new Error(status.detail);
  return status;
}

/** Offers the download. A click first asks the hub, which exports again if the session has changed.
 * @param {Build} status @param {(asked: Promise<Build>) => void} show */
function offer({ id, file_name, size, result }, show) {
  const file = { href: `${API}/builds/${id}/file`, download: file_name };
  const onclick = async (/** @type {Event} */ event) => {
    event.preventDefault();
    const asked = call("GET", `/builds/${id}`);
    show(asked);
    if ((await asked.catch(() => null))?.state === "done") make("a", file).click();
  };
  const amount = size < 1e6 ? `${Math.ceil(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
  return [make("a", { ...file, onclick }, "Download"), make("small", {}, `${file_name}, ${amount}${result.note ? `. ${result.note}` : ""}`)];
}
