/** The review page's two pictures of an instant: the skeletons in their room, and a participant's view. */

import { call, causeOf, inTurn, request } from "./api.js";
import { find, make, setText } from "./dom.js";
import { CAMERAS } from "./instant_view.js";
import { Parts } from "./part_cache.js";
import { colourOf, instantText, WINDOW_S } from "./review_types.js";
import { showFigures } from "./skeleton_view.js";

/** @import {Player} from "./player.js" */
/** @import {Movement, ReviewedSession} from "./review_types.js" */

// A small picture follows the moving playhead. A large one is fetched when the playhead rests.
const [ROUGH, FINE] = ["320x240", "640x480"];
const SETTLE_MS = 250;
const RETRY_MS = 3000;
const WINDOWS_KEPT = 15;
const [picture, stage] = ["view", "stage"].map((id) => find(id, HTMLCanvasElement));
const [note, about, stageNote] = ["view-note", "view-about", "stage-note"].map((id) => find(id, HTMLElement));
const camera = find("camera", HTMLSelectElement);

export class Replay {
  #session;
  #player;
  /** @type {Parts<Movement>} */
  #windows;
  #drawn = { query: "", size: "", at: 0, failed: false };
  #askAt = 0;

  /** @param {ReviewedSession} session @param {Player} player */
  constructor(session, player) {
    this.#session = session;
    this.#player = player;
    // These requests skip the queue, so that the hub works on them while the page lays out the transcript.
    const fetchPart = (/** @type {number} */ number) => call("GET", `/sessions/${session.id}/review/movement/${number}`);
    this.#windows = new Parts("The skeletons", Math.ceil(session.duration_s / WINDOW_S), WINDOWS_KEPT, fetchPart);
    camera.append(...Object.entries(CAMERAS).map(([value, text]) => make("option", { value }, text)));
    camera.addEventListener("change", () => camera.blur());
    camera.hidden = !session.has_room;
    if (!session.has_room) setText(note, "No room was recorded, so there is no view.");
  }

  /** @param {string | undefined} speaker Who spoke last. */
  show(speaker) {
    // The instant of Stop is not a part of the session.
    const timeS = Math.max(0, Math.min(this.#player.timeS, this.#player.lengthS - 0.02));
    this.#stage(timeS);
    if (this.#session.has_room) this.#view(timeS, camera.value || (speaker === "interlocutor" ? speaker : "main"));
  }

  /** @param {number} timeS */
  #stage(timeS) {
    const number = Math.floor(timeS / WINDOW_S);
    this.#windows.want(this.#player.playing ? [number, number + 1, number + 2] : [number]);
    const movement = this.#windows.get(number);
    stage.ariaBusy = String(!movement);
    if (!movement) return;
    const frame = Math.min(movement.scenes.length - 1, Math.round((timeS - number * WINDOW_S) * movement.rate_hz));
    const figures = movement.figures.flatMap(({ name, wearer, frames, parents, head }) => {
      const [points, worn] = [frames[frame], wearer && !name.toLowerCase().endsWith(`/${wearer}`)];
      return points ? [{ name: worn ? `${name} (${wearer})` : name, points, parents, head, colour: colourOf(wearer) }] : [];
    });
    const scene = movement.scenes[frame];
    showFigures(figures, [], scene && { ...scene, outline: `/sessions/${this.#session.id}/review/outline?at=${scene.key}` });
    setText(stageNote, movement.notes.join(" "));
  }

  /** @param {number} timeS @param {string} seenFrom */
  async #view(timeS, seenFrom) {
    const [query, drawn, now] = [`at=${timeS.toFixed(3)}&camera=${seenFrom}`, this.#drawn, performance.now()];
    const isDue = drawn.failed ? now - drawn.at > RETRY_MS : drawn.size === ROUGH && now - drawn.at > SETTLE_MS;
    if (now < this.#askAt || (query === drawn.query && !isDue)) return;
    const size = query === drawn.query ? FINE : ROUGH;
    this.#askAt = Infinity;
    let began = now;
    const image = await inTurn(() => ((began = performance.now()), request("GET", `/sessions/${this.#session.id}/view.png?${query}&size=${size}`)))
      .then(async (reply) => createImageBitmap(await reply.blob()))
      .catch(causeOf);
    const failed = typeof image === "string";
    const pen = picture.getContext("2d");
    if (failed) pen?.reset();
    else pen?.drawImage(image, 0, 0, picture.width, picture.height);
    setText(note, failed ? image : "");
    setText(about, failed ? "" : `${CAMERAS[seenFrom]} at ${instantText(timeS)}`);
    this.#drawn = { query, size, at: performance.now(), failed };
    // During playback, pause for as long as the request took, because the hub may be recording.
    this.#askAt = this.#player.playing ? this.#drawn.at + Math.max(this.#drawn.at - began, failed ? 1000 : 0) : 0;
  }
}
