// The form with a member's name, data and state.

import { client } from "./access.js";
import { perform, toast } from "./actions.js";
import { element, find, notice, onSubmit } from "./dom.js";
import { explain, mention, showBlanks } from "./format.js";
import { Refresher } from "./refresher.js";
import { drawAvatar } from "./row.js";

/** @import { ProfileChange } from "./client.js" */
/** @typedef {{name: string, data: string, state: string}} Texts */

const form = find("#profile", HTMLFormElement);
const fieldNames = /** @type {const} */ (["name", "data", "state"]);

/** @param {keyof Texts} name */
const field = (name) => /** @type {{value: string}} */ (form.elements.namedItem(name));

export class ProfileForm {
  refresher;
  #id;
  /** What the server last gave for each field. A field that differs from it is being edited. @type {Texts} */
  #stored = { name: "", data: "", state: "" };

  /** @param {string} id */
  constructor(id) {
    this.#id = id;
    form.reset();
    element("#profile-fields").hidden = true;
    notice("#member-state", "");
    notice("#member-name", "");
    drawAvatar(element("#member-avatar"), { id });
    this.refresher = new Refresher(form, "The profile", (signal) => this.#load(signal));
    onSubmit("#profile", () => perform(element("#profile-save"), `save the profile of ${mention(id)}`, () => this.#save()));
  }

  /** @param {AbortSignal} signal */
  async #load(signal) {
    const { name = "", data, state } = await client().profile(this.#id, { signal });
    signal.throwIfAborted();
    const latest = { name, data: data ? JSON.stringify(data, null, 2) : "", state };
    for (const key of fieldNames) {
      if (field(key).value === this.#stored[key] && latest[key] !== this.#stored[key]) field(key).value = latest[key];
    }
    this.#stored = latest;
    element("#profile-fields").hidden = false;
    notice("#member-name", showBlanks(name));
    notice("#member-state", { visible: "", hidden: "Hidden", banned: "Banned" }[state]);
    drawAvatar(element("#member-avatar"), { id: this.#id, name, avatar: data?.avatar });
  }

  /** Sends only the edited fields, so that it undoes no change that the site has made to the others. */
  async #save() {
    const edited = fieldNames.filter((key) => field(key).value !== this.#stored[key]);
    if (!edited.length) return toast(`The profile of ${mention(this.#id)} has no changes to save.`);
    const sent = Object.fromEntries(edited.map((key) => [key, field(key).value]));
    /** @type {ProfileChange} */
    const change = Object.fromEntries(edited.map((key) => [key, key === "data" ? parseData(sent.data) : sent[key] || null]));
    await client().updateProfile(this.#id, change);
    Object.assign(this.#stored, sent);
    toast(`Saved the profile of ${mention(this.#id)}.`);
    await this.refresher.now();
  }
}

/** An empty field clears the data. @param {string} text @returns {unknown} */
function parseData(text) {
  try {
    return JSON.parse(text.trim() || "null", (_key, value) => {
      if (typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
        throw new RangeError("The data has a number so large that a browser rounds it. Change it through the API.");
      }
      return value;
    });
  } catch (error) {
    throw error instanceof SyntaxError ? new Error(`The data is not JSON: ${explain(error)}.`) : error;
  }
}
