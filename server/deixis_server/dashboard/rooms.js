/** The Record page's controls that pick, load, reset and add a room, and its list of scenarios. */

import { openAliases } from "./aliases.js";
import { call, causeOf } from "./api.js";
import { find, make, plural, render, setText } from "./dom.js";
import { fill, followRoom, meantRoom, pickedRoom } from "./session_form.js";

/** @import {Choices, Finding, ListedRoom, LiveScene} from "./api.js" */

const HUB_FILE = "hub file";
const room = find("room", HTMLInputElement);
const state = find("room-state", HTMLElement);
const file = find("room-file", HTMLInputElement);
const [load, reset, unload, add, objects] = ["load", "reset", "unload", "add-room", "objects"].map((id) => find(id, HTMLButtonElement));

/** @type {ListedRoom[] | null} */
let rooms = null;
/** @type {LiveScene | null} */
let scene = null;
let [busy, recording, isOld] = ["", false, false];
/** The result of the operator's last action. @type {[string, string] | null} */
let outcome = null;

export async function refreshRooms() {
  /** @type {Choices | null} */
  const choices = await call("GET", "/rooms").catch(() => null);
  if (!choices) return;
  rooms = choices.rooms;
  offer("room", rooms.map(({ name, sources }) => [name, sources.join(", ") || "needs AI2-THOR, or its file"]));
  offer("scenario", choices.scenarios.map(({ name, main, interlocutor }) => [name, `${main} and ${interlocutor}`]));
  show();
}

/** Fills a field's suggestions. A datalist shows only those that match the text, so a full list stands beside it. @param {string} id @param {string[][]} choices */
function offer(id, choices) {
  const [typed, listed] = [find(`${id}-matches`, HTMLElement), find(`${id}-choices`, HTMLSelectElement)];
  render(typed, choices, () => choices.map(([value, label]) => make("option", { value, label })));
  render(listed, choices, () => [
    make("option", { value: "", hidden: true }),
    ...choices.map(([value, about]) => make("option", { value }, `${value} · ${about}`)),
  ]);
  listed.onchange = () => {
    fill(id, listed.value);
    listed.value = "";
  };
}

/** @param {LiveScene | null} live @param {boolean} isRecording @param {boolean} isOutdated */
export function showRoom(live, isRecording, isOutdated) {
  if (live?.room !== scene?.room || isRecording !== recording) outcome = null;
  [scene, recording, isOld] = [live, isRecording, isOutdated];
  show();
}

/** The warnings about the room that only this page knows, and not the hub's preflight. @returns {Finding[]} */
export function roomFindings() {
  const message = busy ? `${busy} The room may change during the take.` : notLoadedText();
  return message ? [{ severity: "warning", message }] : [];
}

function notLoadedText() {
  const picked = !recording && pickedRoom();
  return picked && `${picked} is not loaded. Press Load, or the take ${scene ? `is in ${scene.room}` : "has no scene"}.`;
}

function show() {
  if (rooms) followRoom(scene?.room ?? null, rooms.map(({ name }) => name));
  const [tone, text] = describe();
  state.className = tone;
  setText(state, (state.title = text));
  const locked = recording || busy !== "";
  load.disabled = locked || !room.value.trim();
  reset.disabled = locked || !scene;
  add.disabled = unload.disabled = locked;
  unload.hidden = scene?.source !== HUB_FILE;
  objects.disabled = !scene;
}

/** @returns {[string, string]} */
function describe() {
  if (busy) return ["warn", busy];
  if (outcome) return outcome;
  const notLoaded = notLoadedText();
  if (notLoaded) return ["warn", notLoaded];
  if (!scene) return ["dim", "No room is loaded."];
  if (isOld) return ["warn", `An old version of ${scene.room} is in use. Press Load for the new one.`];
  if (!scene.placement) return ["warn", `${scene.room} is loaded, and is drawn once the headset is calibrated.`];
  return ["good", `${scene.room} is loaded, from ${scene.source}.`];
}

/** @param {string} doing @param {() => Promise<string | void>} action It may give what to say. */
async function act(doing, action) {
  [busy, outcome] = [doing, null];
  show();
  outcome = await action().then((text) => (text ? ["good", text] : null), (error) => ["bad", causeOf(error)]);
  busy = "";
  show();
}

/** Adds a room. Its name is the file's name, without the extension and AI2-THOR's `_physics`. @param {File} chosen */
function addRoom(chosen) {
  const name = chosen.name.replace(/(_physics)?\.(glb|gltf|json)$/i, "").trim();
  const replaces = rooms?.some((each) => each.name === name && each.sources.includes(HUB_FILE));
  if (replaces && !confirm(`Replace the room ${name}? Sessions keep the one that they had.`)) return;
  act(`Adding ${name}…`, async () => {
    const added = await call("PUT", `/rooms/${encodeURIComponent(name)}`, chosen);
    await refreshRooms();
    if (!recording) fill("room", name);
    return `${replaces ? "Replaced" : "Added"} ${name}, with ${plural(added.objects.length, "object")}. Press Load.`;
  });
}

room.addEventListener("input", () => {
  outcome = null;
  show();
});
room.addEventListener("keydown", ({ key }) => key === "Enter" && load.click());
load.addEventListener("click", () => {
  const name = meantRoom();
  fill("room", name);
  act(`Loading ${name}…`, async () => void (await call("POST", "/scene/load", { room: name })));
});
reset.addEventListener("click", () => {
  act("Resetting…", () => call("POST", "/scene/reset").then(() => "Every object is back in its place."));
});
unload.addEventListener("click", () => {
  act("Unloading…", () => call("DELETE", "/scene").then(() => fill("room", "")));
});
add.addEventListener("click", () => file.click());
file.addEventListener("change", () => {
  if (file.files?.[0]) addRoom(file.files[0]);
  file.value = "";
});
objects.addEventListener("click", () => openAliases().catch((error) => (outcome = ["bad", causeOf(error)])));
