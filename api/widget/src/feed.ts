import { Footprints, FootprintsError, type Visitor } from "footprints-client";
import { fetchToken, scopesOf } from "./token.js";

export interface Snapshot {
  /** Absent when the token allows only the badge. */
  visitors?: Visitor[];
  unread: number;
  mayMarkSeen: boolean;
}

/** `offline` mends itself. `expired` and `failed` last until an attribute changes. */
export type State = "loading" | "live" | "offline" | "expired" | "failed";

interface Settings {
  server: string;
  space: string;
  token: string;
  tokenURL: string | null;
  limit: number;
}

interface Listener {
  show(change: { state?: State; snapshot?: Snapshot }): void;
  announce(name: "update" | "token-expired" | "error", detail: object): void;
}

/** However busy a space is, it is read at most this often, in milliseconds. */
const minReadInterval = 500;
/** Renames and returns from hiding send no event, and a badge token has no stream, so the feed also reads this often. */
const pollInterval = 30_000;
const maxReconnectDelay = 15_000;
/** One fresh token may expire on its way, as when a laptop sleeps. If the next is refused too, asking again is pointless. */
const maxRenewals = 2;

/** Keeps a snapshot of one space current. An event is only a cue to read again, which gets the order and the badge right. */
export class Feed {
  readonly #settings: Settings;
  readonly #listener: Listener;
  readonly #stopped = new AbortController();
  #token: string;
  /** How often token-url has been asked since a token was last accepted. */
  #renewals = 0;
  #snapshot: Snapshot | undefined;
  #stale = false;
  #wake = () => {};

  constructor(settings: Settings, listener: Listener) {
    this.#settings = settings;
    this.#listener = listener;
    this.#token = settings.token;
    void this.#run();
  }

  stop(): void {
    this.#stopped.abort();
  }

  /** Marks only as far as the rows on show, so that a visitor who has come since stays unread. */
  async markSeen(): Promise<void> {
    const until = this.#snapshot?.visitors?.[0]?.visited_at;
    if (until === undefined) return;
    try {
      await this.#client().markSeen(this.#settings.space, { until });
    } catch (error) {
      this.#listener.announce("error", { error });
    }
    this.#invalidate();
  }

  #client(): Footprints {
    return new Footprints(new URL(this.#settings.server, document.baseURI), { token: this.#token, retry: false, timeout: 15_000 });
  }

  #invalidate(): void {
    this.#stale = true;
    this.#wake();
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopped;
    for (let failures = 0; !signal.aborted; ) {
      try {
        await this.#renewToken();
        await this.#follow();
        failures = 0;
      } catch (error) {
        if (signal.aborted || !this.#recover(error)) return;
        failures++;
      }
      // The random part spreads out the readers of a node that has stopped.
      await sleep(Math.min(1000 * 2 ** failures, maxReconnectDelay) * (0.5 + Math.random() / 2), signal);
    }
  }

  async #renewToken(): Promise<void> {
    if (this.#token || !this.#settings.tokenURL) return;
    this.#token = await fetchToken(this.#settings.tokenURL);
    this.#renewals++;
    if (!this.#token) throw new FootprintsError("unauthorized", "token-url gave no token");
  }

  /** Shows what went wrong, and reports whether to try again. */
  #recover(error: unknown): boolean {
    const code = error instanceof FootprintsError ? error.code : "unknown";
    if (code === "unauthorized" && this.#settings.tokenURL && this.#renewals < maxRenewals) {
      this.#token = "";
      return true;
    }
    if (code === "unauthorized") {
      this.#listener.show({ state: "expired" });
      this.#listener.announce("token-expired", { error });
      return false;
    }
    const lasting = code === "invalid" || code === "forbidden" || code === "not_found";
    if (lasting) console.warn(error);
    this.#listener.show(lasting ? { state: "failed", snapshot: undefined } : { state: "offline" });
    this.#listener.announce("error", { error });
    return !lasting;
  }

  /** Reads the space whenever it may have changed, until its stream ends. */
  async #follow(): Promise<void> {
    if (this.#stopped.signal.aborted) return;
    const connection = new AbortController();
    const { signal } = connection;
    const close = () => connection.abort();
    this.#stopped.signal.addEventListener("abort", close, { signal });
    try {
      if (scopesOf(this.#token).includes("read")) await this.#watch(signal, close);
      do {
        this.#stale = false;
        await this.#read("live");
        await sleep(minReadInterval, signal);
        if (!this.#stale) await sleep(pollInterval, signal, (wake) => (this.#wake = wake));
      } while (!signal.aborted);
    } finally {
      close();
    }
  }

  /** Opens the stream before the first read, so that no visit falls between the two. */
  async #watch(signal: AbortSignal, onEnd: () => void): Promise<void> {
    try {
      const events = await this.#client().watch(this.#settings.space, { signal, idleTimeout: 20_000 });
      const invalidateOnEach = async () => {
        for await (const _ of events) this.#invalidate();
      };
      invalidateOnEach().then(onEnd, onEnd);
    } catch (error) {
      // A node that has no room for another stream may still serve the list.
      if (error instanceof FootprintsError && error.status === 503) await this.#read("offline");
      throw error;
    }
  }

  async #read(state: State): Promise<void> {
    const { space, limit } = this.#settings;
    const { signal } = this.#stopped;
    const scopes = scopesOf(this.#token);
    const client = this.#client();
    // Asking for the list with include=stats would make the server work out every figure.
    const [{ unread }, page] = await Promise.all([
      client.stats(space, { fields: ["unread"], signal }),
      scopes.includes("read") ? client.visitors(space, { limit, signal }) : undefined,
    ]);
    if (signal.aborted) return;
    this.#renewals = 0;
    this.#snapshot = { visitors: page?.visitors, unread, mayMarkSeen: page !== undefined && scopes.includes("manage") };
    this.#listener.show({ state, snapshot: this.#snapshot });
    this.#listener.announce("update", { unread, visitors: page?.visitors });
  }
}

/** Ends early on the signal, or when the function given to `offerWake` is called. */
function sleep(milliseconds: number, signal: AbortSignal, offerWake?: (wake: () => void) => void): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(wake, signal.aborted ? 0 : milliseconds);
    signal.addEventListener("abort", wake);
    offerWake?.(wake);
    function wake() {
      clearTimeout(timer);
      signal.removeEventListener("abort", wake);
      resolve();
    }
  });
}
