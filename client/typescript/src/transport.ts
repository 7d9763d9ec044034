import { connectionFailure, FootprintsError, notSent, refusal } from "./errors.js";
import type { ApiRequest } from "./request.js";

/** Makes single attempts over HTTP. Each failure is a FootprintsError. */
export class Transport {
  readonly #base: string;
  readonly #headers: Record<string, string> = {};
  readonly #fetch: typeof fetch | undefined;
  readonly #timeout: number;

  constructor(base: string | URL, credential: string | undefined, timeout: number, customFetch?: typeof fetch) {
    if (!/^https?:\/\/[^?#]+$/i.test(String(base))) {
      throw new TypeError("footprints: the base URL must look like http://127.0.0.1:8080, with no query");
    }
    this.#base = new URL(base).href.replace(/\/$/, "");
    this.#fetch = customFetch;
    this.#timeout = timeout;
    if (credential) {
      // A header holds bytes. Sent as UTF-8, a mistyped key gets a 401 instead of looking like a network failure.
      this.#headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(credential.trim()))}`;
    }
  }

  /** Hands a successful answer to `read`. The timeout and the signal apply until that is done. */
  async send<T>(request: ApiRequest, signal: AbortSignal | undefined, read: (response: Response) => Promise<T>): Promise<T> {
    if (signal?.aborted) throw notSent(signal.reason);
    const attempt = new AbortController();
    const abort = () => attempt.abort(signal?.reason);
    const timer = setTimeout(() => attempt.abort(new DOMException("The request timed out", "TimeoutError")), this.#timeout);
    signal?.addEventListener("abort", abort);
    try {
      const response = await (this.#fetch ?? fetch)(this.#base + request.path, {
        method: request.method,
        headers: request.body === undefined ? this.#headers : { ...this.#headers, "Content-Type": "application/json" },
        body: request.body,
        signal: attempt.signal,
        // A redirected POST turns into a GET, whose success would pass for the write's.
        redirect: "manual",
      });
      if (response.ok) return await read(response);
      const problem: unknown = await response.json().catch(() => undefined);
      throw refusal(response.status, problem, Number(response.headers.get("Retry-After")) || 0);
    } catch (error) {
      throw error instanceof FootprintsError ? error : connectionFailure(error);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    }
  }

  /** Resolves to the answer's JSON, or to undefined after a 204. */
  json(request: ApiRequest, signal: AbortSignal | undefined): Promise<unknown> {
    return this.send(request, signal, async (response) => (response.status === 204 ? undefined : parse(await response.text())));
  }
}

export function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own error is left out, since it quotes the text, and errors end up in logs.
    throw new FootprintsError("unexpected", "the answer is cut off, or is not JSON");
  }
}
