import { FootprintsError } from "./errors.js";

/** Bounds how a call is repeated after `rate_limited`, `unavailable` or `unknown`. */
export interface Retry {
  /** The first is included. */
  attempts: number;
  /** The sum of all waits, in milliseconds. Keep it well below the server's --dedupe-window. */
  maxWait: number;
}

export const isTransient = (code: string | undefined) => code === "rate_limited" || code === "unavailable" || code === "unknown";

/** What is left of a Retry during one call. */
export class Backoff {
  readonly #left: Retry;
  readonly #signal: AbortSignal | undefined;
  #next = 50;

  constructor(policy: Retry, signal: AbortSignal | undefined) {
    this.#left = { ...policy };
    this.#signal = signal;
  }

  /** Pauses before the next attempt, or reports that there will be none. */
  async wait(retryAfterSeconds: number): Promise<boolean> {
    const pause = Math.max(retryAfterSeconds * 1000, this.#next) * (1 + Math.random() / 10);
    this.#next = Math.min(2 * this.#next, 5000);
    this.#left.attempts--;
    this.#left.maxWait -= pause;
    const signal = this.#signal;
    if (this.#left.attempts <= 0 || this.#left.maxWait < 0 || signal?.aborted) return false;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(finish, pause);
      signal?.addEventListener("abort", finish);
      function finish() {
        clearTimeout(timer);
        signal?.removeEventListener("abort", finish);
        resolve();
      }
    });
    return !signal?.aborted;
  }
}

/** `read` changes nothing, `idempotent` is a write that is safe to repeat, and `once` is a write that could count twice. */
export type Effect = "read" | "idempotent" | "once";

/** Repeats an attempt. Once a write is in doubt, a later refusal cannot be taken to mean that nothing happened. */
export async function withRetries<T>(backoff: Backoff, effect: Effect, attempt: () => Promise<T>): Promise<T> {
  let doubt: FootprintsError | undefined;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof FootprintsError)) throw error;
      if (effect !== "read" && error.code === "unknown") doubt = error;
      const repeatable = isTransient(error.code) && !(doubt && effect === "once");
      if (!repeatable || !(await backoff.wait(error.retryAfter))) throw doubt ?? error;
    }
  }
}
