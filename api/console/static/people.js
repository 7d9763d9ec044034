// A space's visitors and blocks, and what can be done to them.

import { client } from "./access.js";
import { confirmed, perform, toast } from "./actions.js";
import { addressOf, element, input } from "./dom.js";
import { mention, showBlanks } from "./format.js";
import { List } from "./list.js";
import { readWithDetails } from "./server.js";

/** @import { Paging } from "./client.js" */
/** @import { Source } from "./list.js" */
/** @typedef {{visitor_id: string, visitor_name?: string}} Person */

/** A change with a warning asks first. */
const wording = {
  remove: { verb: "Remove", done: "Removed", warning: "A later visit shows again." },
  block: { verb: "Block", done: "Blocked", warning: "Their visits there are ignored until you unblock them." },
  unblock: { verb: "Unblock", done: "Unblocked", warning: "" },
};

export class People {
  list;
  /** The time of the newest visitor that has been on the screen. @type {number | undefined} */
  newestShown;
  #space;
  #refreshAll;

  /** @type {Source} */
  #visitors = {
    read: (paging) => this.#readVisitors(paging),
    emptyText: "Nobody has come by yet. Visitors appear here as they arrive.",
    onTopShown: (top) => (this.newestShown = Math.max(top.time, this.newestShown ?? 0)),
  };

  /** @type {Source} */
  #blocks = { read: (paging) => this.#readBlocks(paging), emptyText: "Nobody is blocked." };

  /** @param {string} space @param {() => Promise<void>} refreshAll */
  constructor(space, refreshAll) {
    this.#space = space;
    this.#refreshAll = refreshAll;
    this.list = new List(element("#people"), this.#visitors);
    input("#lists [value=visitors]").checked = true;
    element("#lists").onchange = () => this.list.show(input("#lists [value=visitors]").checked ? this.#visitors : this.#blocks);
  }

  showNewestVisitors() {
    input("#lists [value=visitors]").checked = true;
    return this.list.show(this.#visitors);
  }

  /** @param {Paging} paging */
  async #readVisitors(paging) {
    const page = await readWithDetails((server, withDetails) =>
      server.visitors(this.#space, { ...paging, include: withDetails ? ["visit_count", "mutual"] : undefined }),
    );
    const rows = page.visitors.map((visitor) => ({
      id: visitor.visitor_id,
      link: addressOf("member", visitor.visitor_id),
      time: visitor.visited_at,
      name: visitor.visitor_name,
      avatar: visitor.visitor_data?.avatar,
      visits: visitor.visit_count,
      source: visitor.source,
      isNew: visitor.new,
      mutual: visitor.mutual,
      actions: { Remove: this.#action("remove", visitor), Block: this.#action("block", visitor) },
    }));
    return { rows, next: page.next_cursor };
  }

  /** @param {Paging} paging */
  async #readBlocks(paging) {
    const page = await client().blocks(this.#space, paging);
    const rows = page.blocks.map((block) => ({
      id: block.visitor_id,
      link: addressOf("member", block.visitor_id),
      time: block.blocked_at,
      actions: { Unblock: this.#action("unblock", block) },
    }));
    return { rows, next: page.next_cursor };
  }

  /**
   * Rows move under the pointer, so the question and the message name whom the click hit.
   * @param {keyof typeof wording} change @param {Person} person
   */
  #action(change, { visitor_id: id, visitor_name: name }) {
    const whom = mention(name ? `${showBlanks(name)} (${showBlanks(id)})` : id);
    const space = mention(this.#space);
    const { verb, done, warning } = wording[change];
    return (/** @type {HTMLElement} */ button) =>
      perform(button, `${change} ${whom}`, async () => {
        if (!warning || (await confirmed(verb, whom, `Their entry in ${space} goes for good. ${warning}`))) {
          await client()[change](this.#space, id);
          toast(`${done} ${whom} from ${space}.`);
          await this.#refreshAll();
        }
        this.list.keepFocus();
      });
  }
}
