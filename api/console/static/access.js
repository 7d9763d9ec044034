// The key prompt, and what the key may do.

import { call, forgetKey, hasKey, keepKey, Problem } from "./api.js";
import { element, find, input, notice, onSubmit } from "./dom.js";

export let mayWrite = true;

/** @param {unknown} error */
export const isRefusedKey = (error) => error instanceof Problem && (error.status === 401 || error.status === 403);

/** Starts over, so that nothing that the key has read stays on the page. */
export function lock() {
  forgetKey();
  location.reload();
}

/** Returns once the server lets this page read. */
export async function unlock() {
  const dialog = find("#key-dialog", HTMLDialogElement);
  dialog.oncancel = (event) => event.preventDefault();
  for (let refusal; (refusal = await refusalOf("status")); ) {
    const why = refusal === 403 ? "That key can only record visits. Use a read key or a full key." : "The server does not know that key.";
    notice("#key-error", hasKey() ? why : "");
    forgetKey();
    if (!dialog.open) dialog.showModal();
    await new Promise((resolve) => onSubmit("#key-form", () => resolve(null)));
    keepKey(input("#key").value);
    input("#key").value = "";
  }
  dialog.close();

  // An empty backfill changes nothing, and only a full key may send it.
  mayWrite = !hasKey() || !(await refusalOf("visits", { method: "POST", body: { visits: [], backfill: true } }));
  for (const control of document.querySelectorAll("[data-writes]")) control.toggleAttribute("disabled", !mayWrite);
  element("#read-only").hidden = mayWrite;
  element("#forget-key").hidden = !hasKey();
  element("#forget-key").onclick = lock;
}

/**
 * Gives 401 or 403 if the key is refused, and otherwise 0. Other faults show up in the calls that follow.
 * @param {string} address @param {import("./api.js").Options} [options]
 */
const refusalOf = (address, options) => call(address, options).then(() => 0, (error) => (isRefusedKey(error) ? Number(error.status) : 0));
