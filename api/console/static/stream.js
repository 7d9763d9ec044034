// Follows a space's events. They are only a cue to read again, which also gets late visits and counts right.

import { client } from "./access.js";
import { pause, writeToned } from "./dom.js";
import { server } from "./server.js";

/**
 * A browser opens six connections to a server for all its tabs together, and a stream holds one for good.
 * So only the tabs that were used last keep a stream, and the others poll.
 */
const maxStreamingTabs = 2;
const pollInterval = 2000;
const minReconnectDelay = 500;
const maxReconnectDelay = 5000;

const otherTabs = new BroadcastChannel("footprints-streams");
const thisTab = Math.random();
/** @type {Set<unknown>} */
const tabsUsedLater = new Set();
let closeStream = () => {};

const mayStream = () => tabsUsedLater.size < maxStreamingTabs;

function claimStream() {
  tabsUsedLater.clear();
  otherTabs.postMessage(thisTab);
}

otherTabs.onmessage = ({ data: tab }) => {
  tabsUsedLater.add(tab);
  if (!mayStream()) closeStream();
};
// The stream of a hung server stays open, and looks like a quiet one.
server.onNoAnswer = () => closeStream();

/**
 * Calls onChange whenever the space may have changed, until the signal ends.
 * @param {string} space @param {AbortSignal} signal @param {() => void} onChange
 */
export async function followSpace(space, signal, onChange) {
  claimStream();
  addEventListener("focus", claimStream, { signal });
  writeToned("#live", "Connecting", "");
  let delay = minReconnectDelay;
  while (!signal.aborted) {
    if (mayStream()) {
      const opened = await readStream(space, signal, onChange);
      delay = opened ? minReconnectDelay : Math.min(2 * delay, maxReconnectDelay);
    } else {
      onChange();
      delay = pollInterval;
    }
    if (signal.aborted) return;
    if (mayStream() || !server.answering) writeToned("#live", "Reconnecting", "warn");
    else writeToned("#live", "Polling", "");
    await pause(delay);
  }
}

/** Returns when the stream ends, and says whether it had opened. @param {string} space @param {AbortSignal} signal @param {() => void} onChange */
async function readStream(space, signal, onChange) {
  const stream = new AbortController();
  closeStream = () => stream.abort();
  try {
    const events = await client().watch(space, { signal: AbortSignal.any([signal, stream.signal]) });
    signal.throwIfAborted();
    writeToned("#live", "Live", "good");
    onChange(); // events are not replayed
    for await (const _ of events) onChange();
    return true;
  } catch {
    return false; // the panels meet the same fault, and report it
  }
}
