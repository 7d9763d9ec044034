// The page of one member: their profile and state, the spaces that they have visited, and their export and erasure.

import { client } from "./access.js";
import { confirmed, perform, toast } from "./actions.js";
import { addressOf, element, make, write } from "./dom.js";
import { mention, showBlanks } from "./format.js";
import { List } from "./list.js";
import { ProfileForm } from "./profile-form.js";

/** @import { Paging } from "./client.js" */

/** An export or an erasure takes time in proportion to the member's history. */
const longTimeout = 10 * 60_000;

export class MemberPage {
  #id;
  #profile;
  #refreshers;

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    write({ "#member-id": showBlanks(id) });
    this.#profile = new ProfileForm(id);
    const visited = new List(element("#visited"), { read: (paging) => this.#readSpaces(paging), emptyText: "No space lists this member." });
    this.#refreshers = [this.#profile.refresher, visited.refresher];

    const whom = mention(id);
    /** @type {(selector: string, goal: string, action: () => Promise<void>) => void} */
    const onClick = (selector, goal, action) => void (element(selector).onclick = () => perform(element(selector), goal, action));
    onClick("#export", `export the data of ${whom}`, () => this.#export());
    onClick("#erase-visitor", `erase the visitor ${whom}`, () =>
      this.#erase("eraseVisitor", `the visitor ${whom}`, "Their name, their data and their entry in every space go for good. Their state stays."),
    );
    onClick("#erase-space", `erase the space ${whom}`, () =>
      this.#erase("eraseSpace", `the space ${whom}`, "Its list, counts, blocks and seen mark go for good."),
    );
  }

  start() {
    for (const refresher of this.#refreshers) refresher.start();
  }

  stop() {
    for (const refresher of this.#refreshers) refresher.stop();
  }

  /** @param {Paging} paging */
  async #readSpaces(paging) {
    const page = await client().spacesVisited(this.#id, paging);
    const rows = page.spaces.map((entry) => ({
      id: entry.space_id,
      link: addressOf("space", entry.space_id),
      time: entry.visited_at,
      visits: entry.visit_count,
    }));
    return { rows, next: page.next_cursor };
  }

  /** Saves the text as the server wrote it, since parsing would round large numbers in the member's data. */
  async #export() {
    const file = new Blob([await client(longTimeout).exportText(this.#id)], { type: "application/json" });
    const address = URL.createObjectURL(file);
    Object.assign(make("a"), { href: address, download: `footprints-${this.#id}.json` }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
    toast(`Exported the data of ${mention(this.#id)}.`);
  }

  /** @param {"eraseVisitor" | "eraseSpace"} method @param {string} what @param {string} effect */
  async #erase(method, what, effect) {
    if (!(await confirmed("Erase", what, effect))) return;
    await client(longTimeout)[method](this.#id);
    toast(`Erased ${what}.`);
    await Promise.all(this.#refreshers.map((refresher) => refresher.now()));
  }
}
