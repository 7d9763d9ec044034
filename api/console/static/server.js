// The state of the node and the cluster.

import { applyAccess, client, isRefusedKey, lock } from "./access.js";
import { copyOf, element, find, pause, write, writeToned } from "./dom.js";
import { bytes, number, plural } from "./format.js";

/** @import { Footprints, Status } from "./client.js" */
/** @import { Tone } from "./dom.js" */

/** Together they bound the milliseconds for which a hung server can look healthy. */
const pollInterval = 2000;
const statusTimeout = 3000;

const detailsTimeout = 3000;

/** What the latest poll found. */
export const server = { answering: true, databaseUp: true, onNoAnswer() {} };

/**
 * Reads with the details that need Postgres if they can be had, and otherwise what the server has in memory.
 * @template T @param {(client: Footprints, withDetails: boolean) => Promise<T>} read
 */
export function readWithDetails(read) {
  const plain = () => read(client(), false);
  return server.databaseUp ? read(client(detailsTimeout), true).catch(plain) : plain();
}

/** @param {Status} first */
export async function followServer(first) {
  draw(first);
  for (;;) {
    await pause(pollInterval);
    if (document.hidden) continue;
    try {
      draw(await client(statusTimeout).status());
    } catch (error) {
      if (isRefusedKey(error)) return lock();
      showNoAnswer();
    }
  }
}

export function showNoAnswer() {
  server.answering = false;
  server.onNoAnswer();
  writeToned("#health", "Not answering", "bad");
  element("#server").hidden = true;
}

/** The worst thing that is true. @param {Status} status @returns {[string, Tone]} */
function health({ node, database, journal, cluster }) {
  if (!database.up) return ["Postgres is down", "bad"];
  if (!node.ready) return ["Not ready", "bad"];
  if (journal.flush_failing) return ["Flushes fail", "bad"];
  if (cluster.unowned_partitions) return ["Partitions unowned", "warn"];
  if (cluster.unclean_journals.length) return ["A journal needs draining", "warn"];
  if (database.restore_noticed_at) return ["Database was restored", "warn"];
  return ["Healthy", "good"];
}

let drawnNodes = "";

/** @param {Status} status */
function draw(status) {
  const { node, spaces, journal, cluster } = status;
  Object.assign(server, { answering: true, databaseUp: status.database.up });
  applyAccess(status); // the server may have reloaded its keys
  element("#server").hidden = false;
  writeToned("#health", ...health(status));
  writeToned("#lag", `${journal.oldest_unflushed_seconds.toFixed(1)} s`, journal.flush_failing ? "bad" : "");
  write({
    "#version": `Version ${node.version}`,
    "#flushing": journal.flush_failing ? "flushes are failing" : journal.unflushed_bytes ? "oldest unflushed write" : "all is in Postgres",
    "#journal": bytes(journal.unflushed_bytes),
    "#journal-max": `unflushed, of ${bytes(journal.max_bytes)}`,
    "#active": number(spaces.active),
    "#memory": `${bytes(spaces.bytes)} of ${bytes(spaces.max_bytes)}`,
    "#nodes": number(cluster.members.length),
    "#unowned": cluster.unowned_partitions ? `${plural(cluster.unowned_partitions, "partition")} unowned` : cluster.enabled ? "all partitions owned" : "standalone",
  });

  // Rows are only replaced when they differ, so that a node's id can be selected and copied.
  const rows = [...cluster.members, ...cluster.unclean_journals].map((member) => nodeRow(member, node.id));
  const text = rows.map((row) => row.textContent).join();
  if (text !== drawnNodes) element("#node-list").replaceChildren(...rows);
  drawnNodes = text;
}

/** @param {Status["cluster"]["members"][number]} member @param {string} self */
function nodeRow({ id, address, state, partitions }, self) {
  const row = copyOf("#node");
  const about = [address, id === self && "this node", state === "gone" && "left unflushed visits"].filter(Boolean).join(" · ");
  write({ code: id, ".about": about, ".share": plural(partitions.length, "partition") }, row);
  writeToned(".pill", state, state === "serving" ? "good" : state === "gone" ? "bad" : "warn", row);
  find("progress", HTMLProgressElement, row).value = partitions.length;
  return row;
}
