// The page of one space: its panels, and marking it as seen.

import { client } from "./access.js";
import { perform, toast } from "./actions.js";
import { followTrend } from "./chart.js";
import { element, write } from "./dom.js";
import { mention, plural, showBlanks, timeZone } from "./format.js";
import { People } from "./people.js";
import { Refresher } from "./refresher.js";
import { clearStats, drawStats } from "./stats.js";
import { followSpace } from "./stream.js";
import { setUpVisitForm } from "./visit-form.js";

export class SpacePage {
  #id;
  #people;
  #stats;
  #trend;
  #refreshers;
  #following = new AbortController();

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    write({ "#space-name": showBlanks(id) });
    clearStats();
    this.#people = new People(id, () => this.#refresh());
    this.#stats = new Refresher(element("#figures"), "The figures", (signal) => this.#loadStats(signal));
    this.#trend = followTrend(id);
    this.#refreshers = [this.#people.list.refresher, this.#stats, this.#trend];
    setUpVisitForm(id, () => void this.#refresh());
    const markSeen = element("#mark-seen");
    markSeen.onclick = () => perform(markSeen, `mark the visitors of ${mention(id)} as seen`, () => this.#markSeen());
  }

  start() {
    this.#following = new AbortController();
    for (const refresher of this.#refreshers) refresher.start();
    void followSpace(this.#id, this.#following.signal, () => this.#refreshers.forEach((refresher) => refresher.soon()));
  }

  stop() {
    this.#following.abort();
    for (const refresher of this.#refreshers) refresher.stop();
  }

  /** Resolves once the list shows a change. The other panels may take longer. */
  #refresh() {
    void this.#stats.now();
    this.#trend.soon();
    return this.#people.list.refresher.now();
  }

  /** @param {AbortSignal} signal */
  async #loadStats(signal) {
    const stats = await client().stats(this.#id, { tz: timeZone, signal });
    signal.throwIfAborted();
    drawStats(stats);
  }

  /** Marks only as far as the newest visitor who has been on the screen, so that later ones stay unread. */
  async #markSeen() {
    const space = mention(this.#id);
    const until = this.#people.newestShown;
    if (until === undefined) {
      toast(`Nobody was marked as seen, since the list has shown no visitor of ${space}.`, "warn");
      return;
    }
    await client().markSeen(this.#id, { until });
    const { unread } = await client(3000).stats(this.#id).catch(() => ({ unread: 0 }));
    if (unread) {
      const remaining = `${plural(unread, "visitor")} ${unread === 1 ? "stays" : "stay"} unread`;
      toast(`Marked the visitors of ${space} that you were shown. ${remaining}, having come since. See the top of the list.`, "warn");
      if (!this.#following.signal.aborted) void this.#people.showNewestVisitors();
    } else {
      toast(`Marked the visitors of ${space} as seen.`);
    }
    await this.#refresh();
  }
}
