import { Batcher, deliver, sendAlone, sendBatch, type Waiter } from "./batch.js";
import { FootprintsError, invalid } from "./errors.js";
import { EventStream } from "./events.js";
import { type ApiRequest, effectOf, path, plainId } from "./request.js";
import { Backoff, type Effect, type Retry, withRetries } from "./retry.js";
import { Routes } from "./routes.js";
import { parse, Transport } from "./transport.js";
import type * as T from "./types.js";
import { recordAll } from "./visits.js";

export interface Options {
  /** A full, app, read or record key. Keep it out of browsers. */
  key?: string;
  /** A browser token, in place of a key. */
  token?: string;
  /** The default is 4 attempts and 5,000 ms of waiting. `false` never repeats a call. */
  retry?: Partial<Retry> | false;
  /** `false` gives each call a request of its own. */
  batching?: boolean;
  /** Milliseconds for each attempt. The default is 60,000. */
  timeout?: number;
  fetch?: typeof fetch;
}

export interface WatchOptions extends T.CallOptions {
  /** Milliseconds without an event or a heartbeat after which the stream is taken for dead. The default is 60,000. */
  idleTimeout?: number;
}

/** A client for one server. Make one and share it, so that calls made at the same time can share a request. */
export class Footprints extends Routes {
  readonly #transport: Transport;
  readonly #retry: Retry;

  constructor(baseURL: string | URL, { key, token, retry = {}, batching = true, timeout = 60_000, fetch }: Options = {}) {
    const transport = new Transport(baseURL, token ?? key, timeout, fetch);
    const batcher = batching ? new Batcher(transport) : undefined;
    const policy = retry ? { attempts: retry.attempts ?? 4, maxWait: retry.maxWait ?? 5000 } : { attempts: 1, maxWait: 0 };
    super((request, signal) =>
      withRetries(new Backoff(policy, signal), effectOf(request), () =>
        batcher && !request.alone ? batcher.send(request, signal) : sendAlone(transport, request, signal),
      ),
    );
    this.#transport = transport;
    this.#retry = policy;
  }

  /**
   * Sends the calls that `build` makes as one POST /batch, in which those that name one space take effect in order.
   * The batch is retried only as a whole, since repeating a part would break that order.
   */
  async batch<const Calls extends readonly Promise<unknown>[]>(
    build: (routes: Routes) => Calls,
    { signal }: T.CallOptions = {},
  ): Promise<{ -readonly [N in keyof Calls]: PromiseSettledResult<Awaited<Calls[N]>> }> {
    const waiters: Waiter[] = [];
    let built = false;
    const routes = new Routes(async (request) => {
      if (built) throw invalid("the batch has been sent; make all its calls before the first await");
      return new Promise((resolve, reject) => waiters.push({ request, resolve, reject }));
    });
    const results = Promise.allSettled(build(routes));
    built = true;
    if (waiters.length > 0) await this.#sendInOrder(waiters, signal);
    return results;
  }

  async #sendInOrder(waiters: Waiter[], signal: AbortSignal | undefined): Promise<void> {
    const requests = waiters.map((waiter) => waiter.request);
    const effects = new Set(requests.map(effectOf));
    const effect = (["once", "idempotent"] satisfies Effect[]).find((kind) => effects.has(kind)) ?? "read";
    let doubt: FootprintsError | undefined;
    const outcomes = await withRetries(new Backoff(this.#retry, signal), effect, () =>
      sendBatch(this.#transport, requests, signal).catch((error: unknown) => {
        if (error instanceof FootprintsError && error.code === "unknown") doubt = error;
        throw error;
      }),
    );
    waiters.forEach((waiter, i) => {
      // A write that is refused now may have gone through in the attempt whose answer was lost.
      if (doubt && outcomes[i]?.status === "rejected" && effectOf(waiter.request) !== "read") waiter.reject(doubt);
      else deliver(waiter, outcomes[i]);
    });
  }

  /** Records up to 1,000 visits, and gives one result for each, in order. It rejects only if none can have been recorded. */
  recordBatch(visits: readonly T.BatchVisit[], { signal }: T.CallOptions = {}): Promise<T.Result[]> {
    return recordAll(this.#transport, new Backoff(this.#retry, signal), visits, false, signal);
  }

  /** Is recordBatch for a backlog: it skips the limiters, and needs a full key. */
  backfill(visits: readonly T.BatchVisit[], { signal }: T.CallOptions = {}): Promise<T.Result[]> {
    return recordAll(this.#transport, new Backoff(this.#retry, signal), visits, true, signal);
  }

  /** Yields a space's visitors, newest first, and reads pages as it needs them. */
  async *allVisitors(space: T.Id, options: T.VisitorQuery = {}): AsyncGenerator<T.Visitor, void> {
    for await (const page of pages(options, 100, (next) => this.visitors(space, next))) yield* page.visitors;
  }

  async *allBlocks(space: T.Id, options: T.Paging = {}): AsyncGenerator<T.Block, void> {
    for await (const page of pages(options, 100, (next) => this.blocks(space, next))) yield* page.blocks;
  }

  async *allSpacesVisited(visitor: T.Id, options: T.Paging = {}): AsyncGenerator<T.SpaceVisited, void> {
    for await (const page of pages(options, 100, (next) => this.spacesVisited(visitor, next))) yield* page.spaces;
  }

  async *allSpaces(options: T.SpaceQuery = {}): AsyncGenerator<T.DigestRow, void> {
    for await (const page of pages(options, 1000, (next) => this.spaces(next))) yield* page.spaces;
  }

  /** Resolves once the server is watching, so a list that is read afterwards misses nothing in between. */
  async watch(space: T.Id, { signal, idleTimeout = 60_000 }: WatchOptions = {}): Promise<EventStream> {
    return this.#read(path`/spaces/${plainId("space", space)}/events`, signal, async ({ body, headers }) => {
      if (body && headers.get("Content-Type")?.startsWith("text/event-stream")) return new EventStream(body, idleTimeout, signal);
      await body?.cancel();
      throw new FootprintsError("unexpected", "the answer is not an event stream");
    });
  }

  /** Reads everything held about one person. */
  async exportPerson(id: T.Id, options: T.CallOptions = {}): Promise<T.Export> {
    return parse(await this.exportText(id, options)) as T.Export;
  }

  /** Gives the export's JSON as the server wrote it, and rejects one that was cut off. */
  async exportText(id: T.Id, { signal }: T.CallOptions = {}): Promise<string> {
    const text = await this.#read(path`/visitors/${plainId("id", id)}/export`, signal, (response) => response.text());
    parse(text);
    return text;
  }

  /** Reads the state of the node and the cluster. */
  async status({ signal }: T.CallOptions = {}): Promise<T.Status> {
    return parse(await this.#read("/status", signal, (response) => response.text())) as T.Status;
  }

  /** Resolves if the process answers. Being a probe, it is not retried. */
  async alive({ signal }: T.CallOptions = {}): Promise<void> {
    await this.#transport.json({ method: "GET", path: "/healthz" }, signal);
  }

  /** Resolves if the node can serve. Being a probe, it is not retried. */
  async ready({ signal }: T.CallOptions = {}): Promise<void> {
    await this.#transport.json({ method: "GET", path: "/readyz" }, signal);
  }

  /** Reads a route that a batch cannot hold. */
  #read<Answer>(target: string, signal: AbortSignal | undefined, read: (response: Response) => Promise<Answer>): Promise<Answer> {
    const request: ApiRequest = { method: "GET", path: target };
    return withRetries(new Backoff(this.#retry, signal), "read", () => this.#transport.send(request, signal, read));
  }
}

async function* pages<Query extends T.Paging, Page extends { next_cursor?: string }>(
  first: Query,
  largestPage: number,
  read: (query: Query) => Promise<Page>,
): AsyncGenerator<Page, void> {
  let cursor = first.cursor;
  do {
    const page = await read({ ...first, limit: first.limit ?? largestPage, cursor });
    yield page;
    cursor = page.next_cursor;
  } while (cursor);
}
