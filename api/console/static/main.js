// Starts the console, and keeps the open space in step with the address bar.

import { unlock } from "./access.js";
import { element, input, onSubmit } from "./dom.js";
import { followServer } from "./server.js";
import { Space } from "./space.js";

/** @type {Space | undefined} */
let space;

function route() {
  const id = new URLSearchParams(location.hash.slice(1)).get("space") ?? "";
  space?.stop();
  space = id ? new Space(id) : undefined;
  document.title = id ? `${id} · Footprints` : "Footprints";
  input("#space-id").value = id;
  element("#welcome").hidden = Boolean(id);
  element("#space").hidden = !id;
  followWhileVisible();
}

// A browser opens few connections to one server, so hidden tabs must not hold streams.
function followWhileVisible() {
  space?.stop();
  if (!document.hidden) space?.start();
}

onSubmit("#open", () => (location.hash = new URLSearchParams({ space: input("#space-id").value }).toString()));
await unlock();
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", followWhileVisible);
route();
await followServer();
