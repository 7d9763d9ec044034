// The calls that the console makes. Paths are relative, so it also works behind a proxy's prefix.

/** @typedef {{visitor_id: string, visitor_name?: string, visited_at?: number, blocked_at?: number, visit_count?: number, new?: boolean}} Person */
/** @typedef {{visitors?: Person[], blocks?: Person[], next_cursor?: string}} Page */
/** @typedef {{seconds: number, visits: number, limit: number, remaining: number | null}} Limiter */
/**
 * @typedef {{total_visits: number, anonymous_visits: number, unique_visitors: number, visits_today: number,
 *   unread: number, seen_at: number | null, window: Limiter}} Stats
 */
/** @typedef {{total: number, buckets: {start: number, visits: number}[]}} Counts */
/** @typedef {{id: string, address?: string, state: string, partitions: number[]}} Member */
/**
 * @typedef {object} Status
 * @property {{id: string, version: string, ready: boolean}} node
 * @property {{up: boolean, restore_noticed_at?: number}} database
 * @property {{active: number, bytes: number, max_bytes: number}} spaces
 * @property {{unflushed_bytes: number, max_bytes: number, oldest_unflushed_seconds: number, flush_failing: boolean}} journal
 * @property {{enabled: boolean, members: Member[], unclean_journals: Member[], unowned_partitions: number}} cluster
 */
/** @typedef {{method?: string, query?: Record<string, string>, body?: object, signal?: AbortSignal}} Options */

const keyName = "footprints-key";
const patience = 20_000;

export const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** A refusal by the server, or with status 0 no answer at all. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(keyName) !== null;
export const forgetKey = () => sessionStorage.removeItem(keyName);

/** A header holds bytes, so the key is kept as its UTF-8. @param {string} key */
export const keepKey = (key) => sessionStorage.setItem(keyName, String.fromCharCode(...new TextEncoder().encode(key)));

/** A template tag that escapes each id. @param {TemplateStringsArray} parts @param {string[]} ids */
export function path(parts, ...ids) {
  if (ids.some((id) => id === "." || id === "..")) {
    throw new Problem(400, "Browsers take the ids . and .. for steps in a path, even when escaped. Use curl or the Go client for this one.");
  }
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

/** @param {string} address @param {Options} options */
async function open(address, { method = "GET", query, body, signal }) {
  const headers = hasKey() ? { Authorization: `Bearer ${sessionStorage.getItem(keyName)}` } : undefined;
  const url = query ? `${address}?${new URLSearchParams(query)}` : address;
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new Problem(0, "The server did not answer.");
  });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    const wait = problem.retry_after ? `; try again in ${problem.retry_after} s` : "";
    throw new Problem(response.status, `The server answered ${response.status}: ${problem.detail ?? response.statusText}${wait}.`);
  }
  return response;
}

/** @template T @param {string} address @param {Options} options @returns {Promise<T>} */
export async function call(address, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(patience), ...(options.signal ? [options.signal] : [])]);
  const response = await open(address, { ...options, signal });
  return JSON.parse((await response.text()) || "null");
}

/**
 * Follows a space's events until the stream closes. EventSource cannot send a key, hence fetch.
 * Events are only a cue to read the list again, which also gets late visits and counts right.
 * @param {string} space @param {AbortSignal} signal @param {() => void} onOpen @param {() => void} onEvent
 */
export async function watch(space, signal, onOpen, onEvent) {
  const { body } = await open(path`spaces/${space}/events`, { signal });
  onOpen();
  for (const reader = body?.getReader(); reader && !(await reader.read()).done; ) onEvent();
}
