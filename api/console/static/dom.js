// Small tools for the page. All text goes in through textContent, never as markup.

/** @template {Element} T @param {string} selector @param {new () => T} type @param {ParentNode} within */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new TypeError(`${selector} is not a ${type.name}`);
  return found;
}

/** @param {string} selector @param {ParentNode} [within] */
export const element = (selector, within) => find(selector, HTMLElement, within);

/** @param {string} selector */
export const input = (selector) => find(selector, HTMLInputElement);

/** Copies the element that a template holds. @param {string} template */
export const copyOf = (template) => element("*", document.importNode(find(template, HTMLTemplateElement).content, true));

/** @param {string} tag @param {string} text */
export const make = (tag, text = "") => Object.assign(document.createElement(tag), { textContent: text });

/** The address of a page of the console. @param {"space" | "member"} page @param {string} id */
export const addressOf = (page, id) => `#${new URLSearchParams({ [page]: id }).toString()}`;

/**
 * Leaves unchanged text alone, so that a selection stays and a screen reader does not repeat it.
 * @param {Record<string, string>} texts by selector @param {ParentNode} [within]
 */
export function write(texts, within) {
  for (const [selector, text] of Object.entries(texts)) {
    const target = element(selector, within);
    if (target.textContent !== text) target.textContent = text;
  }
}

/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/** @param {string} selector @param {string} text @param {Tone} tone @param {ParentNode} [within] */
export function writeToned(selector, text, tone, within) {
  write({ [selector]: text }, within);
  element(selector, within).dataset.tone = tone;
}

/** Shows a text, or hides its element if it is empty. @param {string} selector @param {string} text @param {ParentNode} [within] */
export function notice(selector, text, within) {
  write({ [selector]: text }, within);
  element(selector, within).hidden = !text;
}

/** @param {string} selector @param {() => unknown} action */
export function onSubmit(selector, action) {
  element(selector).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

/** @param {number} milliseconds @returns {Promise<void>} */
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
