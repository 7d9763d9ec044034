// A paged list of people or spaces, and its pager.

import { copyOf, element, notice, write } from "./dom.js";
import { Refresher } from "./refresher.js";
import { drawRow } from "./row.js";

/** @import { Paging } from "./client.js" */
/** @import { Row } from "./row.js" */
/**
 * @typedef {object} Source
 * @property {(paging: Paging) => Promise<{rows: Row[], next?: string}>} read
 * @property {string} emptyText
 * @property {(top: Row) => void} [onTopShown] is told of the first row of the first page, once it is on the screen
 */

const pageSize = 10;

export class List {
  refresher;
  #panel;
  #source;
  /** The cursor of each page that has been reached, the first page's being empty. */
  #cursors = [""];
  /** Counts from 0. Quick clicks can take it past the cursors that are known, and past the end. */
  #wantedPage = 0;
  /** The page on the screen, or -1. */
  #shownPage = -1;
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();

  /** @param {HTMLElement} panel @param {Source} source */
  constructor(panel, source) {
    this.#panel = panel;
    this.#source = source;
    element(".list", panel).replaceWith(copyOf("#list"));
    this.refresher = new Refresher(panel, "The list", (signal) => this.#load(signal));
    this.#clear();
  }

  /** Goes to the top of a list. The rows of another list go at once, so that they cannot pass for this one's. @param {Source} source */
  show(source) {
    if (source !== this.#source) this.#clear();
    this.#source = source;
    this.#cursors = [""];
    return this.#turnTo(0);
  }

  /** Gives the keyboard a place in the list, if it has lost its own. */
  keepFocus() {
    if (document.activeElement === document.body) element("h2", this.#panel).focus({ preventScroll: true });
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#wantedPage = Math.max(page, 0);
    return this.refresher.now();
  }

  /** Follows the cursors to the wanted page, or to the last one that has rows. @param {AbortSignal} signal */
  async #load(signal) {
    for (;;) {
      const page = Math.min(this.#wantedPage, this.#cursors.length - 1);
      const { rows, next } = await this.#source.read({ limit: pageSize, cursor: this.#cursors[page], signal }).catch((error) => {
        if (!signal.aborted && this.#shownPage !== this.#wantedPage) this.#clear();
        throw error;
      });
      signal.throwIfAborted();
      this.#cursors.length = page + 1;
      if (next) this.#cursors.push(next);

      if (!rows.length && page > 0) {
        this.#wantedPage = page - 1;
      } else if (page === this.#wantedPage || !next) {
        this.#wantedPage = page;
        this.#draw(rows, Boolean(next));
        return;
      }
    }
  }

  #clear() {
    this.#shownPage = -1;
    this.#rows = new Map();
    this.#arrange();
    notice(".empty", "", this.#panel);
    this.#drawPager(false);
  }

  /** @param {Row[]} rows @param {boolean} hasOlder */
  #draw(rows, hasOlder) {
    const samePage = this.#shownPage === this.#wantedPage;
    this.#shownPage = this.#wantedPage;
    this.#rows = new Map(rows.map((row) => [row.id, drawRow(row, this.#rows.get(row.id), samePage)]));
    this.#arrange();
    notice(".empty", rows.length ? "" : this.#source.emptyText, this.#panel);
    this.#drawPager(hasOlder);
    if (this.#shownPage === 0 && rows.length) this.#source.onTopShown?.(rows[0]);
  }

  /** Puts the rows in order. The focus stays with its row. If that has gone, it moves to the row in its place, but not to a button. */
  #arrange() {
    const list = element("ol", this.#panel);
    const items = [...this.#rows.values()];
    const focused = document.activeElement;
    const focusedPlace = [...list.children].findIndex((item) => item.contains(focused));
    for (const old of list.querySelectorAll("li")) if (!items.includes(old)) old.remove();
    items.forEach((item, i) => list.children[i] === item || list.insertBefore(item, list.children[i] ?? null));
    if (focusedPlace < 0 || !(focused instanceof HTMLElement)) return;
    (focused.isConnected ? focused : (items[focusedPlace] ?? items.at(-1)))?.focus({ preventScroll: true });
    this.keepFocus();
  }

  /** @param {boolean} hasOlder */
  #drawPager(hasOlder) {
    const hasNewer = this.#wantedPage > 0;
    write({ ".page": this.#shownPage < 0 ? "" : `Page ${this.#shownPage + 1}` }, this.#panel);
    element("ol", this.#panel).classList.toggle("paged", hasNewer && this.#shownPage >= 0);
    // A button that is really disabled would lose the keyboard's focus. A turn past either end stops at that end.
    /** @type {(selector: string, enabled: boolean, target: () => number) => void} */
    const setUp = (selector, enabled, target) =>
      void Object.assign(element(selector, this.#panel), { ariaDisabled: String(!enabled), onclick: () => this.#turnTo(target()) });
    setUp(".newest", hasNewer, () => 0);
    setUp(".newer", hasNewer, () => this.#wantedPage - 1);
    setUp(".older", hasOlder, () => this.#wantedPage + 1);
  }
}
