// What every change has in common: the question before it, running it once, and the message after it.

import { extendRepeatInterval } from "./clicks.js";
import { FootprintsError } from "./client.js";
import { find, write, writeToned } from "./dom.js";
import { explain } from "./format.js";

/** @import { Tone } from "./dom.js" */

const question = find("#confirm", HTMLDialogElement);
/** Settles the latest question. @type {(yes: boolean) => void} */
let answer = () => {};
let toastTimer = 0;

/** Shows a message long enough to read it. @param {string} text @param {Tone} tone */
export function toast(text, tone = "") {
  writeToned("#toast", text, tone);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => write({ "#toast": "" }), tone ? 15_000 : 5000);
}

/** Asks before a change that cannot be undone. @param {string} verb @param {string} whom @param {string} effect @returns {Promise<boolean>} */
export function confirmed(verb, whom, effect) {
  write({ "#confirm-title": `${verb} ${whom}?`, "#confirm-text": effect, "#confirm-yes": verb });
  answer(false);
  question.showModal();
  return new Promise((resolve) => (answer = resolve));
}

// The form's submit event answers, since the dialog's close event comes late, when the next question may be open.
question.onsubmit = ({ submitter }) => answer(submitter?.id === "confirm-yes");
question.onclose = () => question.open || answer(false);

/** Answers an open question with no. */
export const cancelQuestion = () => question.close();

/**
 * Runs a button's action, unless its last one is still running. The button is not really disabled, since it would lose the focus.
 * @param {HTMLElement} button @param {string} goal as in "remove Ann", for the message if it fails
 * @param {() => Promise<void>} action @param {(text: string, tone: Tone) => void} report
 */
export async function perform(button, goal, action, report = toast) {
  if (button.ariaDisabled === "true") return;
  button.ariaDisabled = "true";
  try {
    await action();
  } catch (error) {
    const inDoubt = error instanceof FootprintsError && error.code === "unknown";
    report(`${inDoubt ? "Got no confirmation of the request to" : "Could not"} ${goal}. ${explain(error)}`, "bad");
  }
  button.ariaDisabled = null;
  extendRepeatInterval();
}
