// The key prompt, the client that carries the key, and what the key may do.

import { Footprints, FootprintsError } from "./client.js";
import { element, find, input, notice, onSubmit, pause } from "./dom.js";
import { explain } from "./format.js";

/** @import { Status } from "./client.js" */

const storageName = "footprints-key";
const recheckInterval = 2000;

/**
 * Batching is off, so that a read that waits for Postgres holds up no other panel. Retries are off, so that a failure shows at once.
 * The address is the page's own, which keeps a proxy's path prefix.
 * @param {string} key @param {number} timeout
 */
const connect = (key, timeout) => new Footprints(new URL(".", location.href), { key, timeout, batching: false, retry: false });

const storedKey = () => sessionStorage.getItem(storageName) ?? "";

/** @param {number} timeout for each call, in milliseconds */
export const client = (timeout = 15_000) => connect(storedKey(), timeout);

/** @param {unknown} error @returns {error is FootprintsError} */
export const isRefusedKey = (error) => error instanceof FootprintsError && (error.status === 401 || error.status === 403);

/** Starts over, so that nothing that the key has read stays on the page. */
export function lock() {
  sessionStorage.removeItem(storageName);
  location.reload();
}

/**
 * Returns once the server has accepted a key, or has shown that it needs none. Only an accepted key is stored.
 * @param {() => void} onNoAnswer
 */
export async function unlock(onNoAnswer) {
  const dialog = find("#key-dialog", HTMLDialogElement);
  dialog.oncancel = (event) => event.preventDefault();
  let key = storedKey();
  let onKeyTyped = () => {};
  onSubmit("#key-form", () => {
    key = input("#key").value;
    input("#key").value = "";
    onKeyTyped();
  });

  for (;;) {
    const keyTyped = new Promise((resolve) => (onKeyTyped = () => resolve(null)));
    try {
      const checked = key;
      const status = await connect(checked, 5000).status();
      if (checked) sessionStorage.setItem(storageName, checked);
      dialog.close();
      return status;
    } catch (error) {
      if (isRefusedKey(error)) {
        const why = error.status === 403 ? "That key can only record visits. Use a read, app or full key." : "The server does not know that key.";
        notice("#key-error", key && why);
        sessionStorage.removeItem(storageName);
        if (!dialog.open) dialog.showModal();
        await keyTyped;
      } else {
        notice("#key-error", `The key could not be checked, and will be tried again. ${explain(error)}`);
        onNoAnswer();
        await Promise.race([keyTyped, pause(recheckInterval)]);
      }
    }
  }
}

/** Turns on the controls whose `data-needs` the key has. They all start off. @param {Status} status */
export function applyAccess(status) {
  /** @type {string[]} */
  const access = status.access;
  document.body.dataset.access = access.join(" "); // the style sheet hides the buttons of rows by this
  for (const control of document.querySelectorAll("[data-needs]")) {
    control.toggleAttribute("disabled", !access.includes(control.getAttribute("data-needs") ?? ""));
  }
  notice("#key-kind", access.includes("erase") ? "" : access.includes("change") ? "App key" : "Read-only key");
  Object.assign(element("#forget-key"), { hidden: !storedKey(), onclick: lock });
}
