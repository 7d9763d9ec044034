// One open space: keeps its panels fresh, and carries out what the user asks.

import { call, path, watch, zone } from "./api.js";
import { clearChart, countsQuery, drawChart } from "./chart.js";
import { confirmed, element, explain, input, notice, onSubmit, pause, toast, writeToned } from "./dom.js";
import { People } from "./people.js";
import { clearStats, drawStats } from "./stats.js";

/** @import { Counts, Page, Person, Stats } from "./api.js" */
/** @import { Verb } from "./people.js" */

/** Milliseconds between reads: at least this under a flood of visits, and at most this while the limiter's window drains. */
const [shortestGap, longestGap] = [400, 5000];

/** @type {Record<string, string>} */
const reasons = { self: "a visit to one's own space is ignored", blocked: "this visitor is blocked" };

export class Space {
  #id;
  #people;
  #running = new AbortController();
  #wake = () => {};

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    this.#people = new People(() => this.#wake(), (verb, person) => this.#change(() => this.#actOn(verb, person)));
    element("#space-name").textContent = id;
    notice("#space-error", "");
    clearStats();
    clearChart();
    element("#ranges").onchange = () => this.#wake();
    element("#mark-seen").onclick = () => this.#change(() => this.#markSeen());
    onSubmit("#test", () => this.#change(() => this.#sendVisit()));
  }

  start() {
    this.#running = new AbortController();
    void this.#keepFresh(this.#running.signal);
    void this.#keepWatching(this.#running.signal);
  }

  stop() {
    this.#running.abort();
  }

  /** One read is in flight at a time, so an old answer cannot replace a newer one. @param {AbortSignal} signal */
  async #keepFresh(signal) {
    while (!signal.aborted) {
      const woken = new Promise((resolve) => (this.#wake = () => resolve(null)));
      const failure = await this.#refresh(signal).then(() => "", explain);
      if (!signal.aborted) notice("#space-error", failure);
      await Promise.all([pause(shortestGap), Promise.race([woken, pause(longestGap)])]);
    }
  }

  /** @param {AbortSignal} signal */
  async #refresh(signal) {
    const [view, range] = [this.#people.view, countsQuery()];
    /** @type {[Page, Stats, Counts]} */
    const [page, stats, counts] = await Promise.all([
      call(path`spaces/${this.#id}/${view.list}`, { signal, query: view.query }),
      call(path`spaces/${this.#id}/stats`, { signal, query: { tz: zone } }),
      call(path`spaces/${this.#id}/counts`, { signal, query: range }),
    ]);
    signal.throwIfAborted();
    this.#people.draw(view, page);
    drawStats(stats);
    drawChart(counts, range.step);
  }

  /** @param {AbortSignal} signal */
  async #keepWatching(signal) {
    writeToned("#live", "Connecting", "");
    for (let delay = 500; !signal.aborted; delay = Math.min(2 * delay, longestGap)) {
      const onOpen = () => {
        delay = 500;
        writeToned("#live", "Live", "good");
        this.#wake(); // events are not replayed
      };
      await watch(this.#id, signal, onOpen, () => this.#wake()).catch(() => {}); // the reads meet the same fault, and report it
      if (!signal.aborted) writeToned("#live", "Reconnecting", "warn");
      await pause(delay);
    }
  }

  /** @param {() => Promise<void>} change */
  async #change(change) {
    await change().catch((error) => toast(explain(error), "bad"));
    this.#wake();
  }

  /** Marks only as far as the newest visitor shown, so that one who has just come stays unread. */
  async #markSeen() {
    await call(path`spaces/${this.#id}/seen`, { method: "PUT", body: { until: this.#people.newest } });
    toast("Marked as seen.");
  }

  async #sendVisit() {
    const body = { visitor_id: input("#test-id").value, visitor_name: input("#test-name").value, anonymous: input("#test-anonymous").checked };
    /** @type {{recorded: boolean, reason: string}} */
    const result = await call(path`spaces/${this.#id}/visits`, { method: "POST", body });
    if (result.recorded) toast(body.anonymous ? "Counted, with no identity kept." : "Visit recorded.");
    else toast(`Not recorded: ${reasons[result.reason] ?? result.reason}.`, "warn");
  }

  /** Rows move under the pointer, so the question names whom the click hit. @param {Verb} verb @param {Person} person */
  async #actOn(verb, { visitor_id: id, visitor_name: name }) {
    const { method, list, effect, done } = {
      Remove: { method: "DELETE", list: "visitors", done: "Removed.", effect: "Their entry goes for good. A later visit shows again." },
      Block: { method: "PUT", list: "blocks", done: "Blocked.", effect: "Their entry goes for good, and their visits here are ignored until you unblock them." },
      Unblock: { method: "DELETE", list: "blocks", done: "Unblocked.", effect: "" },
    }[verb];
    const address = path`spaces/${this.#id}/${list}/${id}`;
    if (effect && !(await confirmed(verb, name ? `${name} (${id})` : id, effect))) return;
    await call(address, { method });
    toast(done);
  }
}
