/** Keeps changes in the browser until the hub has stored them. They are sent only with their own sign-in and database. */

import { call, Refusal, Unreachable } from "./api.js";
import { sleep } from "./dom.js";

const RETRY_MS = 500;
// Without a timeout, a request would wait for minutes after a cable is pulled.
const ANSWER_WITHIN_MS = 15000;

export const pause = () => sleep(RETRY_MS);

export const newId = () => [...crypto.getRandomValues(new Uint8Array(8))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** Whether the same request may succeed later. @param {unknown} error */
export const isTemporary = (error) => error instanceof Unreachable || (error instanceof Refusal && (error.status === 401 || error.status > 500));

/** @returns {Promise<{id: string, name: string, database_id: string}>} */
const signedIn = () => call("GET", "/access", undefined, ANSWER_WITHIN_MS);

/** @returns {ReturnType<typeof signedIn>} */
const firstSignedIn = () => signedIn().catch(() => pause().then(firstSignedIn));

const author = await firstSignedIn();

/** A key in `localStorage` that no other sign-in reads. @param {string} kind */
export const ownKey = (kind) => `deixis.${author.database_id}.${author.id}.${kind}`;

/** Sends a request only if the sign-in is unchanged. Another tab may have signed in as somebody else. @param {string} method @param {string} path @param {object} body */
export async function sendOwn(method, path, body) {
  const { id, name, database_id } = await signedIn();
  if (database_id !== author.database_id) {
    location.reload();
    throw new Unreachable("The hub now uses another database.");
  }
  if (id !== author.id) throw new Error(`It was made by ${author.name}, and this browser is now signed in as ${name}.`);
  return call(method, path, body, ANSWER_WITHIN_MS);
}

/** Each item has its own key in `localStorage`, so that tabs do not overwrite each other's items. @template {object} Item */
export class Outbox {
  /** @type {Map<Item, string>} */
  #keys = new Map();
  #prefix;

  /** Loads the items that earlier pages left. Sending an item twice is harmless. @param {string} kind */
  constructor(kind) {
    this.#prefix = `${ownKey(kind)}.`;
    for (const [key, stored] of Object.entries(localStorage).filter(([key]) => key.startsWith(this.#prefix))) {
      this.keep(JSON.parse(stored));
      localStorage.removeItem(key);
    }
  }

  get items() {
    return [...this.#keys.keys()];
  }

  /** Stores an item. Call it again after each change of the item. @param {Item} item */
  keep(item) {
    const key = this.#keys.get(item) ?? this.#prefix + newId();
    this.#keys.set(item, key);
    localStorage.setItem(key, JSON.stringify(item));
  }

  /** @param {Item} item */
  drop(item) {
    localStorage.removeItem(this.#keys.get(item) ?? "");
    this.#keys.delete(item);
  }
}
