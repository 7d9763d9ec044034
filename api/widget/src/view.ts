import type { Visitor } from "footprints-client";
import { part, setText } from "./dom.js";
import type { Snapshot, State } from "./feed.js";
import { Row } from "./row.js";
import css from "./style.css";

/** An attribute such as text-title replaces each of these. */
export const defaultTexts = {
  title: "Recent visitors",
  unread: "{count} new",
  new: "New",
  "just-now": "just now",
  "mark-seen": "Mark as seen",
  empty: "No visitors yet.",
  loading: "Loading…",
  offline: "Reconnecting…",
  expired: "Reload the page to see new visitors.",
  failed: "Visitors cannot be shown.",
};

/** The server stops counting here. */
const maxUnread = 100;

/** The element's shadow tree. */
export class View {
  readonly #host: HTMLElement;
  readonly #title = part("span", "title");
  readonly #badge = part("span", "badge");
  readonly #button = part("button", "button");
  readonly #list = part("ul", "list");
  readonly #status = part("p", "status");
  #rows = new Map<string, Row>();
  #shown: { state: State; snapshot?: Snapshot } = { state: "loading" };

  constructor(host: HTMLElement, onMarkSeen: () => void) {
    this.#host = host;
    this.#title.id = "title";
    this.#list.setAttribute("aria-labelledby", "title");
    this.#list.tabIndex = -1;
    this.#badge.role = this.#status.role = "status";
    this.#button.type = "button";
    this.#button.addEventListener("click", onMarkSeen);

    // Unlike a <style> element, a constructed sheet needs no exception in the page's Content-Security-Policy.
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(css);
    const root = host.attachShadow({ mode: "open" });
    root.adoptedStyleSheets = [sheet];
    root.append(part("div", "header", this.#title, this.#badge, this.#button), this.#list, this.#status);
  }

  update(change: { state?: State; snapshot?: Snapshot }): void {
    const { state, snapshot } = Object.assign(this.#shown, change);
    const focused = this.#host.shadowRoot?.activeElement;
    const locale = localeOf(this.#host);
    const unread = snapshot?.unread ?? 0;
    const count = unread < maxUnread ? unread.toLocaleString(locale) : `${(maxUnread - 1).toLocaleString(locale)}+`;

    this.#host.setAttribute("state", state);
    setText(this.#title, this.#text("title"));
    setText(this.#badge, unread > 0 ? this.#text("unread").replaceAll("{count}", count) : "");
    setText(this.#button, this.#text("mark-seen"));
    this.#button.hidden = !snapshot?.mayMarkSeen || unread === 0;
    this.#showRows(snapshot?.visitors ?? [], locale);
    if (state !== "live") setText(this.#status, this.#text(state));
    else setText(this.#status, snapshot?.visitors?.length === 0 ? this.#text("empty") : "");

    // The focus stays in the widget when its element has moved or gone.
    if (focused instanceof HTMLElement) (focused.isConnected && !focused.hidden ? focused : this.#list).focus({ preventScroll: true });
  }

  #showRows(visitors: Visitor[], locale: string | undefined): void {
    const format = { locale, profileURL: this.#host.getAttribute("profile-url"), newText: this.#text("new"), justNowText: this.#text("just-now") };
    const before = this.#rows;
    this.#rows = new Map();
    for (const visitor of visitors) {
      const row = before.get(visitor.visitor_id) ?? new Row();
      row.update(visitor, format);
      this.#rows.set(visitor.visitor_id, row);
    }
    for (const [id, row] of before) {
      if (!this.#rows.has(id)) row.element.remove();
    }
    [...this.#rows.values()].forEach(({ element }, i) => {
      if (this.#list.children[i] !== element) this.#list.insertBefore(element, this.#list.children[i] ?? null);
    });
  }

  #text(name: keyof typeof defaultTexts): string {
    return this.#host.getAttribute(`text-${name}`) ?? defaultTexts[name];
  }
}

/** The page's language, or the browser's if the page names none that is well formed. */
function localeOf(element: Element): string | undefined {
  try {
    return Intl.getCanonicalLocales(element.closest("[lang]")?.getAttribute("lang") ?? [])[0];
  } catch {
    return undefined;
  }
}
