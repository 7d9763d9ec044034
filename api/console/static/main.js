// Starts the console, and keeps the open page in step with the address bar.

import { unlock } from "./access.js";
import { cancelQuestion } from "./actions.js";
import { dropRepeatedClicks } from "./clicks.js";
import { addressOf, element, input, onSubmit } from "./dom.js";
import { mention, showBlanks, trimBlanks } from "./format.js";
import { MemberPage } from "./member.js";
import { followServer, showNoAnswer } from "./server.js";
import { SpacePage } from "./space.js";

/** Spaces and members share one set of ids, so each id has both pages. */
const pages = { space: SpacePage, member: MemberPage };
const kinds = /** @type {const} */ (["space", "member"]);

/** @type {SpacePage | MemberPage | undefined} */
let page;

function addressed() {
  const address = new URLSearchParams(location.hash.slice(1));
  const kind = address.get("member") ? "member" : "space";
  return /** @type {const} */ ({ kind, id: address.get(kind) ?? "" });
}

function route() {
  const { kind, id } = addressed();
  cancelQuestion(); // it was about the page that is being left
  page?.stop();
  page = id ? new pages[kind](id) : undefined;
  document.title = id ? `${showBlanks(id)} · Footprints` : "Footprints";
  input("#space-id").value = id;
  element("#welcome").hidden = Boolean(id);
  element("#pages").hidden = !id;
  for (const other of kinds) {
    element(`#${other}`).hidden = !id || other !== kind;
    Object.assign(element(`#to-${other}`), { href: addressOf(other, id), ariaCurrent: other === kind ? "page" : null });
  }

  const trimmed = trimBlanks(id);
  element("#id-hint").hidden = trimmed === id;
  Object.assign(element("#id-hint a"), { href: addressOf(kind, trimmed), textContent: `Open ${mention(trimmed)}`, hidden: !trimmed });
  runWhileVisible();
}

function runWhileVisible() {
  page?.stop();
  if (!document.hidden) page?.start();
}

/** A link in a row goes with its page, which would leave the keyboard nowhere. */
function focusNewPage() {
  if (document.activeElement?.checkVisibility() && document.activeElement !== document.body) return;
  element("main").focus({ preventScroll: true });
  scrollTo(0, 0);
}

dropRepeatedClicks();
onSubmit("#open", () => (location.hash = addressOf(addressed().kind, input("#space-id").value)));
void followServer(await unlock(showNoAnswer));
addEventListener("hashchange", () => {
  route();
  focusNewPage();
});
document.addEventListener("visibilitychange", runWhileVisible);
route();
