/** Plays a session's sound and moves the playhead with it. The playhead waits if the sound is late. */

import { request } from "./api.js";
import { Parts } from "./part_cache.js";
import { WINDOW_S } from "./review_types.js";

/** @import {ReviewedSession} from "./review_types.js" */

const RATE_HZ = 24000;
const LEAD_S = 0.05;
const WINDOWS_KEPT = 30;
// A timer is used, because a hidden tab gets no animation frames but must keep playing.
const TICK_MS = 100;

export class Player {
  playing = false;
  #timeS = 0;
  /** The clock's time at the session's start. It is null while the playhead does not move. @type {number | null} */
  #zeroS = null;
  #nextWindow = 0;
  /** @type {Set<AudioBufferSourceNode>} */
  #sources = new Set();
  /** @type {{audio: AudioContext, gains: GainNode[]} | null} */
  #output = null;
  #volume = 1;
  #heard;
  #windows;

  /** @param {ReviewedSession} session */
  constructor({ id, duration_s, microphones }) {
    this.lengthS = duration_s;
    // A channel without a speaker is muted at first, because it may hold hiss or timecode.
    this.#heard = microphones.map(({ speaker }) => Boolean(speaker) || microphones.every((each) => !each.speaker));
    this.#windows = new Parts("The sound", Math.ceil(duration_s / WINDOW_S), WINDOWS_KEPT, async (number) => {
      const samples = new Int16Array(await (await request("GET", `/sessions/${id}/review/sound/${number}`)).arrayBuffer());
      const length = samples.length / microphones.length;
      return microphones.map((_, row) => {
        const buffer = new AudioBuffer({ length, sampleRate: RATE_HZ });
        buffer.copyToChannel(new Float32Array(samples.subarray(row * length, (row + 1) * length)).map((value) => value / 32768), 0);
        return buffer;
      });
    });
    setInterval(() => this.tick(), TICK_MS);
  }

  get timeS() {
    return this.#timeS;
  }

  get isWaiting() {
    return this.playing && this.#zeroS === null;
  }

  /** @param {number} row */
  hears(row) {
    return this.#heard[row];
  }

  /** @param {number} row @param {boolean} heard */
  hear(row, heard) {
    this.#heard[row] = heard;
    this.setVolume(this.#volume);
  }

  /** @param {number} volume */
  setVolume(volume) {
    this.#volume = volume;
    this.#output?.gains.forEach(({ gain }, row) => (gain.value = this.#heard[row] ? volume : 0));
  }

  toggle() {
    this.tick();
    this.playing = !this.playing;
    this.seek(this.playing && this.#timeS >= this.lengthS ? 0 : this.#timeS);
    // A browser only plays sound that a click or a key has started.
    if (this.#heard.length && !this.#output) {
      const audio = new AudioContext({ sampleRate: RATE_HZ });
      this.#output = { audio, gains: this.#heard.map(() => new GainNode(audio)) };
      for (const gain of this.#output.gains) gain.connect(audio.destination);
      this.setVolume(this.#volume);
    }
    this.#output?.audio.resume();
  }

  /** @param {number} timeS */
  seek(timeS) {
    for (const source of this.#sources) source.stop();
    this.#sources.clear();
    [this.#timeS, this.#zeroS] = [Math.max(0, Math.min(this.lengthS, timeS)), null];
    this.#nextWindow = Math.floor(this.#timeS / WINDOW_S);
  }

  tick() {
    if (!this.playing) return;
    if (this.#output) this.#followSound(this.#output.audio, this.#output.gains);
    else this.#timeS = performance.now() / 1000 - (this.#zeroS ??= performance.now() / 1000 - this.#timeS);
    if (this.#timeS < this.lengthS) return;
    this.playing = false;
    this.seek(this.lengthS);
  }

  /** @param {AudioContext} audio @param {GainNode[]} gains */
  #followSound(audio, gains) {
    if (this.#zeroS !== null) {
      const [heardS, endS] = [audio.currentTime - (audio.outputLatency ?? 0) - this.#zeroS, this.#nextWindow * WINDOW_S];
      if (heardS >= endS) this.seek(endS);
      else this.#timeS = Math.max(this.#timeS, heardS);
    }
    const now = Math.floor(this.#timeS / WINDOW_S);
    this.#windows.want([now, now + 1, now + 2, now + 3]);
    for (let buffers; this.#nextWindow <= now + 2 && (buffers = this.#windows.get(this.#nextWindow)); this.#nextWindow += 1) {
      const isFirst = this.#zeroS === null;
      // Rounded to a whole sample, so that each window begins exactly where the last one ends.
      this.#zeroS ??= Math.round((audio.currentTime + LEAD_S - this.#timeS) * RATE_HZ) / RATE_HZ;
      const startS = this.#nextWindow * WINDOW_S;
      const fromS = isFirst ? Math.round(this.#timeS * RATE_HZ) / RATE_HZ : startS;
      // A window that started late would lag behind the picture. Instead, the playhead waits at its start.
      if (!isFirst && this.#zeroS + fromS < audio.currentTime) return;
      for (const [row, buffer] of buffers.entries()) {
        const source = new AudioBufferSourceNode(audio, { buffer });
        source.connect(gains[row]);
        source.onended = () => this.#sources.delete(source);
        source.start(this.#zeroS + fromS, Math.max(0, fromS - startS));
        this.#sources.add(source);
      }
    }
  }
}
