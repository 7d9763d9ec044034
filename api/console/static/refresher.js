// Keeps one panel fresh. Each panel has its own Refresher, so that one which fails or waits leaves the others working.

import { notice } from "./dom.js";
import { explain } from "./format.js";

/** Milliseconds between reads: at least the first under a flood of visits, and at most the second when nothing happens. */
const minInterval = 400;
const maxInterval = 5000;

export class Refresher {
  #panel;
  #subject;
  #load;
  /** The read in flight. There is only one, so an old answer cannot replace a newer one. @type {AbortController | undefined} */
  #reading;
  #timer = 0;
  #running = false;
  /** Whether something has happened since the last read began. */
  #stale = false;
  #earliestNextRead = 0;

  /**
   * @param {HTMLElement} panel whose `.alert` shows a failure @param {string} subject as in "The list"
   * @param {(signal: AbortSignal) => Promise<void>} load reads and draws
   */
  constructor(panel, subject, load) {
    this.#panel = panel;
    this.#subject = subject;
    this.#load = load;
    notice(".alert", "", panel);
  }

  start() {
    this.#running = true;
    void this.now();
  }

  stop() {
    this.#running = false;
    this.#cancel();
  }

  /** Reads at once, for something that the user did. It never rejects. */
  async now() {
    if (!this.#running) return;
    this.#cancel();
    this.#reading = new AbortController();
    this.#stale = false;
    const { signal } = this.#reading;
    const start = performance.now();
    const failure = await this.#load(signal).then(() => "", (error) => `${this.#subject} could not be loaded. ${explain(error)}`);
    if (signal.aborted) return;

    this.#reading = undefined;
    notice(".alert", failure, this.#panel);
    // A read that is slow is costly, so it is repeated less often.
    const end = performance.now();
    this.#earliestNextRead = end + Math.min(Math.max(minInterval, 2 * (end - start)), maxInterval);
    this.#readIn(this.#stale ? this.#earliestNextRead - end : maxInterval);
  }

  /** Reads as soon as the interval allows, for something that happened on the server. */
  soon() {
    if (this.#stale) return;
    this.#stale = true;
    if (!this.#reading) this.#readIn(this.#earliestNextRead - performance.now());
  }

  /** @param {number} delay */
  #readIn(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.now(), delay);
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#reading?.abort();
    this.#reading = undefined;
  }
}
