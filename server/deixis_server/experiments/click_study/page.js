/** A participant's page in the click study. The server keeps their progress, so a reload loses nothing. */

/**
 * @typedef {{stage: "welcome", total: number} | {stage: "done", code: string}
 *   | {stage: "clicking", position: number, total: number, said: string[], history: string[]}} State
 */

const element = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const picture = /** @type {HTMLImageElement} */ (element("picture"));
const next = /** @type {HTMLButtonElement} */ (element("next"));
const holding = (/** @type {string} */ tag, /** @type {string} */ textContent) => Object.assign(document.createElement(tag), { textContent });

/** @type {{position: number, sinceMs: number} | null} */
let shown = null;
let answer = "";

/** @param {string} method @param {string} path */
async function ask(method, path) {
  const before = shown;
  [shown, next.disabled] = [null, true];
  try {
    const response = await fetch(path, { method }).catch(() => {
      throw new Error("The study's server does not answer. Check your connection, and try again.");
    });
    if (!response.ok) throw new Error(await response.text());
    await show(await response.json());
    element("fault").textContent = "";
  } catch (error) {
    element("fault").textContent = /** @type {Error} */ (error).message;
    [shown, next.disabled] = [before, !answer];
  }
}

/** @param {State} state */
async function show(state) {
  if (state.stage === "welcome") element("count").textContent = String(state.total);
  if (state.stage === "done") {
    element("completion").hidden = !state.code;
    element("code").textContent = state.code;
    element("back").setAttribute("href", `https://app.prolific.com/submissions/complete?cc=${encodeURIComponent(state.code)}`);
  }
  if (state.stage === "clicking") {
    // The words and the picture appear together, and the response time is measured from then.
    element("clicking").style.visibility = "hidden";
    picture.src = `pictures/${state.position}`;
    await picture.decode().catch(() => {
      throw new Error("The picture did not load. Reload the page: your answers so far are stored.");
    });
    const [before, phrase, after] = state.said;
    element("view").style.setProperty("--aspect", String(picture.naturalWidth / picture.naturalHeight));
    element("position").textContent = `Picture ${state.position + 1} of ${state.total}`;
    element("said").replaceChildren(before, holding("mark", phrase), after);
    element("history").replaceChildren(...state.history.map((line) => holding("li", line)));
    element("earlier").hidden = !state.history.length;
    element("mark").hidden = true;
    element("clicking").style.visibility = "";
    [shown, answer] = [{ position: state.position, sinceMs: performance.now() }, ""];
  }
  for (const stage of ["welcome", "clicking", "done"]) element(stage).hidden = stage !== state.stage;
}

// The position comes from the pointer event. A click event rounds it to CSS pixels, which is too coarse for a shrunk picture.
let pressed = { clientX: 0, clientY: 0 };
picture.onpointerdown = (/** @type {PointerEvent} */ event) => void (pressed = event);
picture.onclick = () => {
  if (!shown) return;
  const box = picture.getBoundingClientRect();
  const [x, y] = [(pressed.clientX - box.left) / box.width, (pressed.clientY - box.top) / box.height].map((each) => Math.min(1, Math.max(0, each)));
  Object.assign(element("mark").style, { left: `${100 * x}%`, top: `${100 * y}%` });
  element("mark").hidden = next.disabled = false;
  answer = `clicks/${shown.position}?x=${x}&y=${y}&time_ms=${Math.round(performance.now() - shown.sinceMs)}`;
  next.focus({ preventScroll: true });
};
next.onclick = () => ask("POST", answer);
element("start").onclick = () => ask("POST", "start");
ask("GET", "state");

export {};
