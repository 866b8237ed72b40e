/** Fetches and caches a session's data in numbered parts, one at a time, so that scrubbing does not queue work on the hub. */

import { attempt } from "./alarms.js";

const RETRY_MS = 3000;

/** @template Part */
export class Parts {
  /** @type {Map<number, Part>} */
  #kept = new Map();
  #askAt = 0;
  #failed = false;

  /**
   * @param {string} what @param {number} count @param {number} most How many are kept.
   * @param {(number: number) => Promise<Part>} fetchPart
   */
  constructor(what, count, most, fetchPart) {
    this.about = { what, count, most, fetchPart };
  }

  get size() {
    return this.#kept.size;
  }

  /** @param {number} number */
  get(number) {
    return this.#kept.get(number);
  }

  /** Fetches the first of these parts that is missing, unless a request is running. @param {number[]} numbers */
  async want(numbers) {
    const { what, count, most, fetchPart } = this.about;
    const number = numbers.find((each) => 0 <= each && each < count && !this.#kept.has(each));
    if (number === undefined || performance.now() < this.#askAt) return;
    this.#askAt = Infinity;
    const fetching = fetchPart(number).then((part) => this.#kept.set(number, part));
    const failed = await fetching.then(() => false, () => true);
    // A failure is shown until the next success.
    if (failed || this.#failed) attempt(what, () => fetching);
    [this.#failed, this.#askAt] = [failed, failed ? performance.now() + RETRY_MS : 0];
    const farthestFirst = [...this.#kept.keys()].sort((a, b) => Math.abs(b - number) - Math.abs(a - number));
    if (this.#kept.size > most) this.#kept.delete(farthestFirst[0]);
  }
}
