// The state of the node and the cluster.

import { isRefusedKey, lock } from "./access.js";
import { call } from "./api.js";
import { copyOf, element, find, pause, write, writeToned } from "./dom.js";
import { bytes, number, plural } from "./format.js";

/** @import { Member, Status } from "./api.js" */
/** @import { Tone } from "./dom.js" */

export async function followServer() {
  for (; ; await pause(2000)) {
    if (document.hidden) continue;
    try {
      draw(await call("status"));
    } catch (error) {
      if (isRefusedKey(error)) return lock();
      writeToned("#health", "Unreachable", "bad");
      element("#server").hidden = true;
    }
  }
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

let drawnMembers = "";

/** @param {Status} status */
function draw(status) {
  const { node, spaces, journal, cluster } = status;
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
    "#unowned": cluster.unowned_partitions ? `${plural(cluster.unowned_partitions, "partition")} unowned` : cluster.enabled ? "all partitions owned" : "running alone",
  });

  // Rows are only replaced when they differ, so that a node's id can be selected and copied.
  const rows = [...cluster.members, ...cluster.unclean_journals].map((member) => memberRow(member, node.id));
  const text = rows.map((row) => row.textContent).join();
  if (text !== drawnMembers) element("#members").replaceChildren(...rows);
  drawnMembers = text;
}

/** @param {Member} member @param {string} self */
function memberRow({ id, address, state, partitions }, self) {
  const row = copyOf("#member");
  const about = [address, id === self && "this node", state === "gone" && "left unflushed visits"].filter(Boolean).join(" · ");
  write({ code: id, ".about": about, ".share": plural(partitions.length, "partition") }, row);
  writeToned(".pill", state, state === "serving" ? "good" : state === "gone" ? "bad" : "warn", row);
  find("progress", HTMLProgressElement, row).value = partitions.length;
  return row;
}
