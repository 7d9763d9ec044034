import { createParser } from "eventsource-parser";
import { parse } from "./transport.js";
import type { SpaceEvent } from "./types.js";

/** A watch on one space. Iteration ends when the stream does; nothing is replayed, so watch again and then read the list. */
export class EventStream implements AsyncIterable<SpaceEvent> {
  readonly #reader: ReadableStreamDefaultReader<Uint8Array>;
  readonly #idleTimeout: number;
  readonly #signal: AbortSignal | undefined;

  constructor(body: ReadableStream<Uint8Array>, idleTimeout: number, signal: AbortSignal | undefined) {
    this.#reader = body.getReader();
    this.#idleTimeout = idleTimeout;
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
    if (signal?.aborted) this.close();
  }

  /** Ends the watch. Leaving a `for await` loop does so too. */
  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    this.#reader.cancel().catch(() => {}); // it had broken already
  };

  async *[Symbol.asyncIterator](): AsyncGenerator<SpaceEvent, void> {
    const events: SpaceEvent[] = [];
    const decoder = new TextDecoder();
    const parser = createParser({ onEvent: ({ event, data }) => events.push({ ...(parse(data) as object), kind: event } as SpaceEvent) });
    try {
      for (let chunk = await this.#read(); chunk; chunk = await this.#read()) {
        parser.feed(decoder.decode(chunk, { stream: true }));
        yield* events.splice(0);
      }
    } finally {
      this.close();
    }
  }

  /** Gives undefined once the stream has closed or broken, or has missed its heartbeats. */
  async #read(): Promise<Uint8Array | undefined> {
    const timer = setTimeout(this.close, this.#idleTimeout);
    const result = await this.#reader.read().catch(() => undefined);
    clearTimeout(timer);
    return result?.value;
  }
}
