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

/** @param {string} template */
export const copyOf = (template) => element("li", document.importNode(find(template, HTMLTemplateElement).content, true));

/** @param {string} tag @param {string} text */
export const make = (tag, text = "") => Object.assign(document.createElement(tag), { textContent: text });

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

/** Shows a message, or hides its place if it is empty. @param {string} selector @param {string} text */
export function notice(selector, text) {
  write({ [selector]: text });
  element(selector).hidden = !text;
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));

let toastTimer = 0;

/** @param {string} text @param {Tone} tone */
export function toast(text, tone = "") {
  writeToned("#toast", text, tone);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => write({ "#toast": "" }), tone ? 8000 : 3000);
}

/** Asks before a change that cannot be undone. @param {string} verb @param {string} whom @param {string} effect @returns {Promise<boolean>} */
export function confirmed(verb, whom, effect) {
  const dialog = find("#confirm", HTMLDialogElement);
  write({ "#confirm-title": `${verb} \u2068${whom}\u2069?`, "#confirm-text": effect, "#confirm-yes": verb });
  dialog.returnValue = "";
  dialog.showModal();
  // The close event of the question before can come after this one has opened.
  return new Promise((resolve) => (dialog.onclose = () => dialog.open || resolve(dialog.returnValue === "yes")));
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
