// The paged list of a space's visitors, or of its blocks.

import { mayWrite } from "./access.js";
import { copyOf, element, find, input, make, notice, write } from "./dom.js";
import { ago, plural } from "./format.js";

/** @import { Page, Person } from "./api.js" */
/** @typedef {"Remove" | "Block" | "Unblock"} Verb */
/** @typedef {{list: string, cursors: string[], query: Record<string, string>}} View the page that the user has asked for */

const pageSize = 10;

/** @param {string} list @param {string[]} cursors one for each page after the first @returns {View} */
const viewOf = (list, cursors) => ({
  list,
  cursors,
  query: { limit: String(pageSize), cursor: cursors.at(-1) ?? "", ...(list === "visitors" && { include: "visit_count" }) },
});

export class People {
  view = viewOf("visitors", []);
  /** The time of the newest visitor that has been shown. @type {number | undefined} */
  newest;
  /** @type {View | undefined} */
  #drawn;
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  #onTurn;
  #onAction;

  /** @param {() => void} onTurn @param {(verb: Verb, person: Person) => void} onAction */
  constructor(onTurn, onAction) {
    this.#onTurn = onTurn;
    this.#onAction = onAction;
    input("#lists [value=visitors]").checked = true;
    element("#lists").onchange = () => this.#turnTo(viewOf(input("#lists :checked").value, []));
    element("#rows").replaceChildren();
    notice("#empty", "");
    this.#drawPager(undefined);
  }

  /** @param {View} view */
  #turnTo(view) {
    this.view = view;
    this.#onTurn();
  }

  /** @param {View} view @param {Page} page */
  draw(view, page) {
    if (view !== this.view) return;
    const people = page.visitors ?? page.blocks ?? [];
    if (!people.length && view.cursors.length) return this.#turnTo(viewOf(view.list, view.cursors.slice(0, -1)));
    if (page.visitors && !view.cursors.length) this.newest = people[0]?.visited_at;

    const samePage = view === this.#drawn;
    const before = samePage ? this.#rows : new Map();
    this.#rows = new Map(people.map((person) => [person.visitor_id, this.#fill(before.get(person.visitor_id), person, samePage)]));
    this.#drawn = view;
    arrange([...this.#rows.values()]);
    notice("#empty", people.length ? "" : page.visitors ? "Nobody has come by yet. Visitors appear here as they arrive." : "Nobody is blocked.");
    this.#drawPager(page.next_cursor);
  }

  /** @param {HTMLElement | undefined} known @param {Person} person @param {boolean} highlight */
  #fill(known, person, highlight) {
    const { visitor_id: id, visitor_name: name, visit_count: count } = person;
    const row = known ?? newRow(person);
    const at = new Date(person.visited_at ?? person.blocked_at ?? 0);
    const time = find("time", HTMLTimeElement, row);
    row.classList.toggle("arrived", highlight && time.dateTime !== at.toISOString());
    Object.assign(time, { dateTime: at.toISOString(), title: at.toLocaleString() });
    write({
      ".avatar": [...(name ?? id).toUpperCase()][0], ".name": name ?? id, ".id": name ? id : "", time: ago(at.getTime()),
      ".count": count ? (name ? " · " : "") + plural(count, "visit") : "",
    }, row);
    element(".who", row).title = name ? `${name} (${id})` : id;
    element(".new", row).hidden = !person.new;
    for (const button of row.querySelectorAll("button")) {
      button.ariaLabel = `${button.textContent} ${name ?? id}`;
      button.onclick = () => this.#onAction(/** @type {Verb} */ (button.textContent), person);
    }
    return row;
  }

  /** @param {string | undefined} next */
  #drawPager(next) {
    const { list, cursors } = this.view;
    write({ "#page": `Page ${cursors.length + 1}` });
    for (const [selector, target] of Object.entries({ "#newer": cursors.length ? cursors.slice(0, -1) : null, "#older": next ? [...cursors, next] : null })) {
      // A button that is really disabled would lose the keyboard's focus.
      Object.assign(element(selector), { ariaDisabled: String(!target), onclick: () => target && this.#turnTo(viewOf(list, target)) });
    }
  }
}

/** @param {Person} person */
function newRow(person) {
  const row = copyOf("#row");
  const hue = [...person.visitor_id].reduce((sum, letter) => (sum * 31 + 47 * (letter.codePointAt(0) ?? 0)) % 360, 0);
  row.style.setProperty("--hue", String(hue));
  /** @type {Verb[]} */
  const verbs = person.blocked_at ? ["Unblock"] : ["Remove", "Block"];
  if (mayWrite) element(".actions", row).append(...verbs.map((verb) => Object.assign(make("button", verb), { className: "quiet" })));
  return row;
}

/** Puts the rows in order. The focus stays with its visitor, or moves to the heading if they have gone. @param {HTMLElement[]} rows */
function arrange(rows) {
  const list = element("#rows");
  const focused = list.contains(document.activeElement) ? document.activeElement : null;
  for (const old of [...list.children]) if (!rows.some((row) => row === old)) old.remove();
  rows.forEach((row, i) => list.children[i] === row || list.insertBefore(row, list.children[i] ?? null));
  if (focused instanceof HTMLElement) (focused.isConnected ? focused : element("#people-title")).focus({ preventScroll: true });
}
