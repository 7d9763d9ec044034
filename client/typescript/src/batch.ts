import { connectionFailure, FootprintsError, notSent, refusal } from "./errors.js";
import { type ApiRequest, isSafeInURL } from "./request.js";
import type { Transport } from "./transport.js";

const maxRequests = 1000;
const maxRows = 20_000;
/** UTF-8 takes at most three bytes for each unit of a string, so this stays under the 1 MiB that proxies commonly allow. */
const maxLength = 300_000;
/** How many milliseconds a call waits at most for those in flight, so that a slow one holds up no other. */
const maxDelay = 2;

/** The body of a successful request, or its refusal. */
export type Outcome = PromiseSettledResult<unknown>;

function encode({ method, path, body }: ApiRequest): string {
  return `{"method":"${method}","path":${JSON.stringify(path)}${body === undefined ? "" : `,"body":${body}`}}`;
}

/** Makes one attempt at POST /batch. */
export async function sendBatch(transport: Transport, requests: ApiRequest[], signal: AbortSignal | undefined): Promise<Outcome[]> {
  const body = `{"requests":[${requests.map(encode).join(",")}]}`;
  const answer = (await transport.json({ method: "POST", path: "/batch", body }, signal)) as
    | { responses?: { status: number; body?: unknown }[] }
    | undefined;
  if (answer?.responses?.length !== requests.length) {
    throw new FootprintsError("unexpected", "the answer does not hold one response for each request");
  }
  return answer.responses.map((response) =>
    response.status < 300 ? { status: "fulfilled", value: response.body } : { status: "rejected", reason: refusal(response.status, response.body) },
  );
}

/** Makes one attempt at one request. A path that could be rewritten on its way travels in the body of a batch. */
export async function sendAlone(transport: Transport, request: ApiRequest, signal: AbortSignal | undefined): Promise<unknown> {
  if (isSafeInURL(request)) return transport.json(request, signal);
  const [outcome] = await sendBatch(transport, [request], signal);
  return new Promise((resolve, reject) => deliver({ request, resolve, reject }, outcome));
}

/** A call that waits for its answer. */
export interface Waiter {
  request: ApiRequest;
  resolve: (body: unknown) => void;
  reject: (error: unknown) => void;
}

export function deliver(waiter: Waiter, outcome: Outcome | undefined): void {
  if (outcome?.status === "fulfilled") waiter.resolve(outcome.value);
  else waiter.reject(outcome?.reason);
}

interface Call extends Waiter {
  signal: AbortSignal | undefined;
  /** Set once the call is sent. It aborts the HTTP request if no other call is left in it. */
  leave?: () => void;
}

/**
 * Lets calls share requests. With nothing in flight, the calls of the current tick go at its end.
 * Otherwise they gather until an answer comes, or for maxDelay.
 */
export class Batcher {
  readonly #transport: Transport;
  #queue: Call[] = [];
  #rows = 0;
  #length = 0;
  #inFlight = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Makes one attempt, as sendAlone does. */
  async send(request: ApiRequest, signal: AbortSignal | undefined): Promise<unknown> {
    if (signal?.aborted) throw notSent(signal.reason);
    let abort = () => {};
    try {
      return await new Promise((resolve, reject) => {
        const call: Call = { request, signal, resolve, reject };
        abort = () => {
          reject(call.leave ? connectionFailure(signal?.reason) : notSent(signal?.reason));
          call.leave?.();
        };
        signal?.addEventListener("abort", abort);
        this.#enqueue(call);
      });
    } finally {
      signal?.removeEventListener("abort", abort);
    }
  }

  #enqueue(call: Call): void {
    const rows = call.request.rows ?? 1;
    const length = encode(call.request).length;
    if (this.#queue.length === maxRequests || this.#rows + rows > maxRows || this.#length + length > maxLength) this.#flush();
    this.#rows += rows;
    this.#length += length;
    if (this.#queue.push(call) > 1) return;
    if (this.#inFlight === 0) queueMicrotask(() => this.#flush());
    else this.#timer = setTimeout(() => this.#flush(), maxDelay);
  }

  #flush(): void {
    const calls = this.#queue.filter((call) => !call.signal?.aborted);
    clearTimeout(this.#timer);
    this.#queue = [];
    this.#rows = this.#length = 0;
    if (calls.length > 0) void this.#dispatch(calls);
  }

  async #dispatch(calls: Call[]): Promise<void> {
    const shared = new AbortController();
    let waiting = calls.length;
    for (const call of calls) {
      call.leave = () => {
        if (--waiting === 0) shared.abort();
      };
    }
    this.#inFlight++;
    if (calls.length === 1 || !(await this.#sendTogether(calls, shared.signal))) {
      await Promise.all(calls.map((call) => sendAlone(this.#transport, call.request, call.signal).then(call.resolve, call.reject)));
    }
    this.#inFlight--;
    this.#flush();
  }

  /** Reports false if the batch was refused for what it is. Nothing was done then, and each call may still pass alone. */
  async #sendTogether(calls: Call[], signal: AbortSignal): Promise<boolean> {
    try {
      const requests = calls.map((call) => call.request);
      const outcomes = await sendBatch(this.#transport, requests, signal);
      calls.forEach((call, i) => deliver(call, outcomes[i]));
    } catch (error) {
      if (error instanceof FootprintsError && [400, 403, 404, 405, 413].includes(error.status)) return false;
      for (const call of calls) call.reject(error);
    }
    return true;
  }
}
