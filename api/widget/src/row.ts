import type { Visitor } from "footprints-client";
import { part, setText, webURL } from "./dom.js";

export interface RowFormat {
  locale: string | undefined;
  /** An address with {id} in it. */
  profileURL: string | null;
  newText: string;
  justNowText: string;
}

/** One visitor. It is updated in place, so that it keeps the focus and its avatar does not load again. */
export class Row {
  readonly #avatar = part("span", "avatar");
  readonly #name = part("a", "name");
  readonly #time = part("time", "time");
  readonly #new = part("span", "new");
  readonly element = part("li", "visitor", this.#avatar, this.#name, this.#time, this.#new);
  #avatarShown = "";

  constructor() {
    this.#avatar.setAttribute("aria-hidden", "true");
    this.#name.dir = "auto";
  }

  update(visitor: Visitor, format: RowFormat): void {
    const name = visitor.visitor_name?.trim() || visitor.visitor_id;
    setText(this.#name, name);
    const link = webURL(format.profileURL?.replaceAll("{id}", encodeURIComponent(visitor.visitor_id)), document.baseURI);
    if (link) this.#name.href = link;
    else this.#name.removeAttribute("href");

    this.#showAvatar(webURL(visitor.visitor_data?.avatar), Array.from(name)[0] ?? "");

    const time = new Date(visitor.visited_at);
    this.#time.dateTime = time.toISOString();
    this.#time.title = time.toLocaleString(format.locale);
    setText(this.#time, timeAgo(Date.now() - visitor.visited_at, format.locale) ?? format.justNowText);

    setText(this.#new, format.newText);
    this.#new.hidden = !visitor.new;
  }

  #showAvatar(address: string, initial: string): void {
    if (this.#avatarShown === initial + address) return;
    this.#avatarShown = initial + address;
    this.#avatar.textContent = initial;
    if (!address) return;
    const image = part("img", "image");
    image.alt = "";
    image.referrerPolicy = "no-referrer"; // the image's host need not learn whose page this is
    image.addEventListener("error", () => image.replaceWith(initial));
    image.src = address;
    this.#avatar.replaceChildren(image);
  }
}

const minutesPerUnit = [
  ["year", 525_600],
  ["month", 43_200],
  ["day", 1440],
  ["hour", 60],
  ["minute", 1],
] as const;

/** Gives undefined for less than a minute. */
function timeAgo(milliseconds: number, locale: string | undefined): string | undefined {
  const minutes = milliseconds / 60_000;
  const unit = minutesPerUnit.find(([, length]) => minutes >= length);
  return unit && new Intl.RelativeTimeFormat(locale).format(-Math.floor(minutes / unit[1]), unit[0]);
}
