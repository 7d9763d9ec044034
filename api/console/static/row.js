// One row of a list, and the avatar that it shares with the member page.

import { copyOf, element, find, make, notice, write } from "./dom.js";
import { ago, plural, showBlanks, trimBlanks } from "./format.js";

/**
 * @typedef {object} Row
 * @property {string} id
 * @property {string} link
 * @property {number} time
 * @property {string} [name]
 * @property {unknown} [avatar] whatever the profile holds under that name
 * @property {number} [visits]
 * @property {string} [source]
 * @property {boolean} [isNew]
 * @property {boolean} [mutual]
 * @property {Record<string, (button: HTMLElement) => Promise<void>>} [actions] by the label of their button
 */

/** @param {Row} row @param {HTMLElement | undefined} known its element, if it has one @param {boolean} highlight a change of its time */
export function drawRow(row, known, highlight) {
  const item = known ?? copyOf("#row");
  const name = showBlanks(row.name || row.id);
  const id = row.name ? showBlanks(row.id) : "";
  const at = new Date(row.time);
  const time = find("time", HTMLTimeElement, item);
  item.classList.toggle("arrived", highlight && time.dateTime !== at.toISOString());
  Object.assign(time, { dateTime: at.toISOString(), title: at.toLocaleString() });
  Object.assign(element("a", item), { href: row.link, title: id ? `${name} (${id})` : name });
  write({ ".name": name, time: ago(row.time) }, item);
  notice(".id", id, item);
  notice(".count", row.visits ? plural(row.visits, "visit") : "", item);
  notice(".source", showBlanks(row.source ?? ""), item);
  element(".new", item).hidden = !row.isNew;
  element(".mutual", item).hidden = !row.mutual;
  drawAvatar(element(".avatar", item), row);

  const buttons = element(".actions", item);
  Object.entries(row.actions ?? {}).forEach(([label, action], i) => {
    const button = buttons.querySelectorAll("button")[i] ?? buttons.appendChild(make("button", label));
    Object.assign(button, { className: "quiet", ariaLabel: `${label} ${name}`, onclick: () => action(button) });
  });
  return item;
}

/** A profile's data can hold anything, and only a whole http or https address is loaded. @param {unknown} avatar */
function imageAddress(avatar) {
  const url = typeof avatar === "string" ? URL.parse(avatar) : null;
  return url?.protocol === "https:" || url?.protocol === "http:" ? url.href : "";
}

/** Draws the initial, and over it the image once that has loaded. @param {HTMLElement} avatar @param {Pick<Row, "id" | "name" | "avatar">} person */
export function drawAvatar(avatar, person) {
  const address = imageAddress(person.avatar);
  const [initial = "?"] = (trimBlanks(person.name ?? "") || trimBlanks(person.id)).toUpperCase();
  const hue = Array.from(person.id).reduce((sum, letter) => (sum * 31 + 47 * (letter.codePointAt(0) ?? 0)) % 360, 0);
  avatar.style.setProperty("--hue", String(hue));
  if (avatar.textContent === initial && avatar.dataset.address === address) return;

  avatar.dataset.address = address;
  avatar.textContent = initial;
  if (!address) return;
  const image = Object.assign(new Image(), { alt: "", referrerPolicy: "no-referrer", src: address });
  image.onerror = () => image.remove();
  avatar.append(image);
}
