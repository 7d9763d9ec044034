// The form that sends a test visit, and what became of it.

import { client } from "./access.js";
import { perform } from "./actions.js";
import { FootprintsError } from "./client.js";
import { element, input, onSubmit, write, writeToned } from "./dom.js";
import { mention, number } from "./format.js";

/** @import { Tone } from "./dom.js" */

/** Why a visit was not recorded, by the answer's `reason` or the refusal's `scope`. @type {Record<string, string>} */
const reasons = {
  self: "a visit to one's own space is ignored",
  blocked: "this space has blocked them",
  banned: "they are banned",
  repeat: "their last visit was too recent",
  space: "this space has had all the visits that its limit allows",
  visitor: "they have visited this space as often as the limit allows",
  visitor_total: "they have made as many visits as the limit allows",
};

const anonymous = input("#test-anonymous");
/** The space whose form is on the screen. An answer for another is not shown. */
let openSpace = "";
let countdown = 0;

/** @param {string} space @param {() => void} onRecorded */
export function setUpVisitForm(space, onRecorded) {
  openSpace = space;
  showResult("", "", 0);
  anonymous.onchange = followAnonymous;
  followAnonymous();

  onSubmit("#test", () => {
    const id = input("#test-id").value;
    const whose = anonymous.checked ? "an anonymous visit" : `a visit by ${mention(id)}`;
    const visit = anonymous.checked
      ? { anonymous: true, visitor_id: id || undefined }
      : { visitor_id: id, visitor_name: input("#test-name").value || undefined, source: input("#test-source").value || undefined };

    /** @type {(text: string, tone: Tone, wait?: number) => void} */
    const report = (text, tone, wait = 0) => {
      if (space === openSpace) showResult(text, tone, wait);
    };
    /** @type {(reason?: string, wait?: number) => void} */
    const reportNotRecorded = (reason = "", wait = 0) => report(`Did not record ${whose}: ${reasons[reason] ?? reason}.`, "warn", wait);

    async function send() {
      try {
        const result = await client().record(space, visit);
        if (!result.recorded) return reportNotRecorded(result.reason);
        report(`Recorded ${whose}.`, "good");
        onRecorded();
      } catch (error) {
        if (!(error instanceof FootprintsError && error.scope)) throw error;
        reportNotRecorded(error.scope, error.retryAfter);
      }
    }
    return perform(element("#test-send"), `record ${whose}`, send, report);
  });
}

/** An anonymous visit needs no id, and keeps no name or source. */
function followAnonymous() {
  Object.assign(input("#test-id"), { required: !anonymous.checked, placeholder: anonymous.checked ? "Optional" : "" });
  input("#test-name").disabled = input("#test-source").disabled = anonymous.checked;
}

/** The result stays until the next visit. @param {string} text @param {Tone} tone @param {number} wait in seconds, to count down */
function showResult(text, tone, wait) {
  writeToned("#test-result", text, tone);
  write({ "#test-wait": "" });
  clearInterval(countdown);
  if (!wait) return;

  const end = Date.now() + 1000 * wait;
  function tick() {
    const left = Math.ceil((end - Date.now()) / 1000);
    write({ "#test-wait": left > 0 ? `Try again in ${number(left)} s.` : "You can try again now." });
    if (left <= 0) clearInterval(countdown);
  }
  countdown = setInterval(tick, 250);
  tick();
}
