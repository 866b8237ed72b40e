/** The dialog that corrects a session's room, speakers or wearers, and says what will be computed again. */

import { call } from "./api.js";
import { make, showDialog } from "./dom.js";
import { fieldAt, saveFields } from "./edits.js";

/** @import {Choices, Session} from "./api.js" */
/** @import {Field} from "./edits.js" */
/** @import {ReviewedSession} from "./review_types.js" */

const ROLES = ["main", "interlocutor"];
const RERUNS = {
  room: "Views, gaze and pointing targets, and proposed referents are made again for that room.",
  speakers: "Utterances take their microphone’s new speaker, and their views and proposed referents are made again.",
  wearers: "Views, gaze and pointing targets, and proposed referents are made again for the new wearers.",
};

/** @param {string} value @param {string[]} values */
function choice(value, values) {
  const options = [...new Set([...values, value])].map((each) => make("option", { value: each }, each || "nobody"));
  return make("select", {}, ...options);
}

/** One field for all channels of a stream, because the hub takes them together. @param {string} id @param {string[]} speakers @param {HTMLSelectElement[]} selects */
function speakersField(id, speakers, selects) {
  const input = {
    get value() {
      return selects.map(({ value }) => value).join(", ");
    },
    set value(text) {
      for (const [channel, value] of text.split(", ").entries()) {
        if (![...selects[channel].options].some((each) => each.value === value)) selects[channel].add(make("option", { value }, value));
        selects[channel].value = value;
      }
    },
    after: (/** @type {Node} */ node) => selects.find(({ isConnected }) => isConnected)?.after(node),
    dispatchEvent: (/** @type {Event} */ event) => selects.find(({ isConnected }) => isConnected)?.dispatchEvent(event),
  };
  return fieldAt(input, ["speakers", id], speakers, (names) => names.join(", "), (text) => text.split(", "));
}

/** @param {string} legend @param {[string, HTMLSelectElement][]} fields */
function group(legend, fields) {
  const swap = make("button", { type: "button", className: "link", ariaLabel: `Swap ${legend.toLowerCase()}` }, "Swap the two");
  swap.addEventListener("click", () => {
    for (const [, select] of fields) select.value = ROLES[1 - ROLES.indexOf(select.value)] ?? select.value;
    swap.dispatchEvent(new Event("input", { bubbles: true }));
  });
  const labels = fields.map(([name, select]) => make("label", {}, name, Object.assign(select, { ariaLabel: name })));
  return fields.length > 0 && make("fieldset", {}, make("h2", {}, legend, swap), ...labels);
}

/** @param {string} sessionId @param {string} title @param {(changed: Session) => void} onSaved */
export async function openCorrection(sessionId, title, onSaved) {
  /** @type {[ReviewedSession, Choices]} */
  const [session, { rooms }] = await Promise.all([call("GET", `/sessions/${sessionId}/review`), call("GET", "/rooms")]);
  const room = make("input", { maxLength: 200, autocomplete: "off" });
  const library = make("select", { ariaLabel: "Known rooms" }, make("option", { hidden: true }), ...rooms.map(({ name }) => make("option", { value: name }, name)));
  library.addEventListener("input", () => ([room.value, library.value] = [library.value, ""]));
  const sounds = session.sounds.map((sound) => ({ ...sound, selects: sound.speakers.map((speaker) => choice(speaker, [...ROLES, "other", "unknown", ""])) }));
  const worn = session.worn.map((stream) => ({ ...stream, select: choice(stream.wearer ?? "", ROLES) }));

  const fields = [
    fieldAt(room, ["room"], session.room),
    ...sounds.filter(({ selects }) => selects.length).map(({ id, speakers, selects }) => speakersField(id, speakers, selects)),
    ...worn.map(({ id, wearer, select }) => fieldAt(select, ["wearers", id], wearer)),
  ];
  const plain = (/** @type {string} */ name) => name.replace(/\s/g, "").toLowerCase();
  const hasFile = () => rooms.some(({ name, sources }) => plain(name) === plain(room.value) && sources.includes("hub file"));
  // If the session's room was never loaded, saving the same name again gives it that room's scene.
  const lacksScene = !session.has_room || session.findings.some(({ code }) => code === "room");
  const isDue = (/** @type {Field} */ field) => field.isChanged || (field.input === room && lacksScene && hasFile());

  /** @param {boolean} skeletons @returns {[string, HTMLSelectElement][]} */
  const wornFields = (skeletons) => worn.filter(({ kind }) => (kind === "skeleton") === skeletons).map(({ name, select }) => [name, select]);
  /** @type {[string, HTMLSelectElement][]} */
  const microphones = session.microphones.flatMap(({ stream_id, channel, name }) =>
    sounds.filter(({ id }) => id === stream_id).map(({ selects }) => /** @type {[string, HTMLSelectElement]} */ ([name, selects[channel]])),
  );
  const [reruns, sceneless, save] = [make("ul", { className: "warn", role: "status" }), make("p", { className: "dim" }), make("button", {}, "Save and rerun")];
  const form = make(
    "form",
    {},
    make("div", { className: "choice" }, make("label", {}, "Room", room), library),
    sceneless,
    group("Microphones", microphones),
    group("Skeletons", wornFields(true)),
    group("Headsets and gloves", wornFields(false)),
    reruns,
    make("p", { className: "dim" }, "The recorded samples stay as they are, so a correction can be corrected again."),
    save,
  );
  function showReruns() {
    const due = Object.entries(RERUNS).filter(([name]) => fields.some((field) => name in field.seen && isDue(field)));
    reruns.replaceChildren(...due.map(([, text]) => make("li", {}, text)));
    save.disabled = !due.length;
    const cure = hasFile() ? "Saving gives it the scene of this room’s file." : "To give it one, choose a room whose file was added.";
    sceneless.textContent = session.has_room ? "" : `This take has no scene. ${cure}`;
  }

  /** @param {object} changes */
  async function send(changes) {
    const changed = await call("PATCH", `/sessions/${sessionId}`, changes);
    dialog.close();
    onSaved(changed);
  }

  form.addEventListener("input", showReruns);
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    save.disabled = true;
    await saveFields(fields, send, () => form.requestSubmit(), isDue);
    showReruns();
  });
  showReruns();
  const dialog = showDialog("correction", `Correct ${title}`, form);
}
