/** The entry point of the review page. Its URL holds the playhead's position, so a reload or a link returns there. */

import { attempt } from "./alarms.js";
import { call, causeOf, NotFound } from "./api.js";
import { control, instantOf } from "./controls.js";
import { find, make, setText, sleep } from "./dom.js";
import { Events } from "./events.js";
import { itemLane, rulerLane, Waveforms, wholeLane } from "./lanes.js";
import { showNavigation } from "./navigation.js";
import { Player } from "./player.js";
import { Replay } from "./replay.js";
import { colourOf, referentsText } from "./review_types.js";
import { aboutText, sessionActions, titleOf } from "./session_actions.js";
import { Timeline } from "./timeline.js";
import { Transcript } from "./transcript.js";

/** @import {Item, ReviewedSession, ReviewedTranscript, Utterance} from "./review_types.js" */

const [RETRY_MS, TRANSCRIPT_EVERY_MS, ADDRESS_EVERY_MS] = [2000, 10000, 500];
const asked = new URLSearchParams(location.search);
const waiting = find("waiting", HTMLElement);

/** Loads the session. If it is still being recorded, this waits until it is complete. @returns {Promise<ReviewedSession | null>} */
async function open() {
  const id = asked.get("session");
  for (;;) {
    try {
      if (!id) throw new NotFound();
      return await call("GET", `/sessions/${encodeURIComponent(id)}/review`);
    } catch (error) {
      setText(waiting, error instanceof NotFound ? "There is no such session. Choose one under Record or Study." : causeOf(error));
      if (error instanceof NotFound) return null;
      await sleep(RETRY_MS);
    }
  }
}

/** @param {ReviewedSession} session */
function showHeader(session) {
  document.title = `${titleOf(session)} · Deixis`;
  setText(find("title", HTMLElement), titleOf(session));
  setText(find("about", HTMLElement), aboutText(session));
  const actions = sessionActions(session, (changed, isCorrected) => (isCorrected ? location.reload() : showHeader({ ...session, ...changed })));
  find("actions", HTMLElement).replaceChildren(...actions.marks, ...actions.dialogs.map(([text, onclick]) => make("button", { onclick }, text)));
}

/** @param {Utterance} turn @returns {Item[]} */
const wordsOf = ({ words, speaker }) => words.map(([text, start, end]) => ({ start, end, text, colour: colourOf(speaker) }));

/** @param {Utterance} turn @returns {Item[]} */
const referencesOf = ({ words, references }) =>
  references.map((each) => ({
    start: words[each.words[0]][1],
    end: words[each.words[1] - 1][2],
    text: referentsText(each),
    about: `“${each.phrase}” → ${referentsText(each)}: ${each.category}, ${each.state}`,
    colour: "#ff6ad5",
  }));

/** @param {ReviewedSession} session */
async function review(session) {
  showHeader(session);
  for (const part of [waiting, ...document.querySelectorAll("main, #deck")]) part.toggleAttribute("hidden");
  const player = new Player(session);
  const [timeline, transcript, replay] = [new Timeline(player), new Transcript(session, player), new Replay(session, player)];
  const [waveforms, words, references] = [new Waveforms(session, timeline), itemLane("Words"), itemLane("References")];
  const events = new Events(session, player, refresh);
  const heard = session.microphones.map((microphone, row) => waveforms.lane(microphone, row, player));
  const eventLanes = [events.markers, events.gaps, ...(session.quality.length ? [events.quality] : []), ...(session.findings.length ? [events.alarms] : []), events.personal];
  timeline.add(wholeLane(timeline, [words, ...eventLanes]), rulerLane(), ...heard, ...(session.sounds.length ? [words, references] : []), ...eventLanes);
  const showControls = control(session, player, timeline, events, { turns: () => transcript.turns, references: () => references.items });

  function refresh() {
    transcript.strike(events.personal.items);
    timeline.refresh();
  }

  async function loadTranscript() {
    /** @type {ReviewedTranscript} */
    const talk = await call("GET", `/sessions/${session.id}/review/talk`);
    if (JSON.stringify(talk.turns) !== JSON.stringify(transcript.turns) || !talk.turns.length || talk.state === "done") transcript.load(talk);
    [words.items, references.items] = [wordsOf, referencesOf].map((itemsOf) => talk.turns.flatMap(itemsOf).sort((a, b) => a.start - b.start));
    refresh();
    if (heard.length && talk.state !== "done" && talk.state !== "failed") setTimeout(() => attempt("The transcript", loadTranscript), TRANSCRIPT_EVERY_MS);
  }

  const loading = attempt("The transcript", () => Promise.all([loadTranscript(), events.load()]));
  const [at, utterance] = [asked.get("t"), asked.get("utterance")];
  if (utterance) {
    await loading;
    const turn = transcript.turns.find(({ id }) => id === utterance);
    if (turn) player.seek(turn.words[Number(asked.get("word"))]?.[1] ?? turn.start);
    else attempt("That utterance is gone", () => Promise.reject("it was deleted or merged. Search again."));
  } else if (at && Number.isFinite(Number(at))) player.seek(Number(at));
  else if (at) await loading.then(() => attempt("Go to", async () => player.seek(await instantOf(session.id, at))));

  (function frame() {
    requestAnimationFrame(frame);
    player.tick();
    timeline.show();
    // Requests run one at a time, so the cheapest are made first.
    waveforms.fill();
    replay.show(transcript.turns[transcript.rowAt(player.timeS)]?.speaker);
    transcript.show();
    showControls();
  })();
  const remember = () => {
    // Six decimals are kept. Rounded to a millisecond, the start of a frame could fall into the previous frame.
    const address = `?session=${session.id}&t=${Number(player.timeS.toFixed(6))}`;
    if (!player.playing && address !== location.search) history.replaceState(null, "", address);
  };
  setInterval(remember, ADDRESS_EVERY_MS);
}

showNavigation();
const session = await open();
if (session) await review(session);
