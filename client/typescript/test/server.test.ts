// Every route, against the real server that client/typescript_test.go starts.
import assert from "node:assert/strict";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Footprints, signToken } from "footprints-client";

const { FOOTPRINTS_URL: url = "", FOOTPRINTS_KEY: key, FOOTPRINTS_TOKEN_SECRET: secret = "" } = process.env;
const client = new Footprints(url, { key });

async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

await test("a page in one batch", async () => {
  const [visit, bad, page, seen, badge] = await client.batch((b) => [
    b.record("page", { visitor_id: 42n, source: "search" }, { include: ["unread"] }),
    b.stats("page", { tz: "Mars/Olympus" }),
    b.visitors("page", { include: ["stats", "mutual"], tz: "Etc/GMT+5" }),
    b.markSeen("page"),
    b.stats("page", { fields: ["unread"] }),
  ]);
  assert.ok(visit.status === "fulfilled" && page.status === "fulfilled" && badge.status === "fulfilled");
  assert.deepEqual([visit.value.notify, bad.status, seen.status, badge.value], [true, "rejected", "fulfilled", { unread: 0 }]);
  assert.deepEqual(page.value.visitors, [{ visitor_id: "42", visited_at: visit.value.visited_at, new: true, source: "search", mutual: false }]);
  // @ts-expect-error The type has only the fields that were asked for.
  assert.equal(badge.value.total_visits, undefined);
});

await test("concurrent calls, and paging", async () => {
  const ids = Array.from({ length: 250 }, (_, n) => String(n));
  const entries = await Promise.all(ids.map((id) => client.record("crowd", { visitor_id: id }).then(() => client.visitor("crowd", id))));
  assert.deepEqual(entries.map((entry) => entry?.visitor_id), ids);
  assert.equal((await collect(client.allVisitors("crowd"))).length, 250);
});

await test("a lost answer counts once", async () => {
  let answers = 0;
  const losingFirst: typeof fetch = async (...request) => {
    const response = await fetch(...request);
    if (answers++ === 0) throw new TypeError("the connection broke");
    return response;
  };
  assert.deepEqual(await new Footprints(url, { key, fetch: losingFirst }).record("lost", { visitor_id: "ann" }), { recorded: true });
  assert.equal((await client.stats("lost")).total_visits, 1);
});

await test("awkward ids", async () => {
  for (const id of ["a/b", "/x", "%", "%2F", "...", "a\\b", "a b+c", "?x=1#y", "访客"]) {
    await client.record(id, { visitor_id: `${id}!` });
    assert.equal((await client.visitor(id, `${id}!`))?.visit_count, 1);
    await client.remove(id, `${id}!`);
    assert.equal(await client.visitor(id, `${id}!`), null);
  }
});

await test("backfill and counts", async () => {
  const from = new Date("2020-03-01T00:00:00Z");
  const results = await client.backfill([{ space_id: "old", visitor_id: "ann", visited_at: from }, { space_id: "old" }]);
  assert.deepEqual(results.map((result) => result.visited_at ?? result.reason), [from.getTime(), "invalid"]);
  const counts = await client.counts("old", { from, to: "2020-04-02T00:00:00+02:00", step: "month", include: ["visitors"] });
  assert.deepEqual([counts.buckets.map((bucket) => bucket.visits), counts.visitors], [[1, 0], null]);
});

await test("profiles, blocks, export and erasure", async () => {
  await client.record("dora", { visitor_id: "eve" });
  await client.updateProfile("eve", { name: "Eve", data: { level: 3 } });
  await client.updateProfile("eve", { name: null, state: "hidden" });
  assert.deepEqual(await client.profile("eve"), { visitor_id: "eve", data: { level: 3 }, state: "hidden" });
  assert.equal((await collect(client.allSpacesVisited("eve")))[0].space_id, "dora");
  await client.block("eve", "finn");
  assert.equal((await collect(client.allBlocks("eve")))[0].visitor_id, "finn");
  await client.unblock("eve", "finn");
  assert.equal((await client.exportPerson("eve")).spaces.length, 1);
  await Promise.all([client.eraseVisitor("eve"), client.eraseSpace("eve")]);
  const { spaces, blocks } = await client.exportPerson("eve");
  assert.deepEqual([spaces, blocks], [[], []]);
});

await test("digest", { timeout: 60_000 }, async (t) => {
  const { visited_at } = await client.record("digest", { visitor_id: "ann" });
  const find = async () => (await collect(client.allSpaces({ visited_since: visited_at, unread: true }))).find((row) => row.space_id === "digest");
  while (!(await find())) await sleep(50, undefined, { signal: t.signal });
  assert.deepEqual(await find(), { space_id: "digest", last_visited_at: visited_at, unread: 1 });
});

await test("events, with a token", async () => {
  const owner = new Footprints(url, { token: await signToken(secret, { member: "访客", scopes: ["read", "manage"] }) });
  const guest = new Footprints(url, { token: await signToken(secret, { member: "gus", scopes: ["record"] }) });
  const events = await owner.watch("访客");
  await guest.recordAsMember("访客", { source: "feed" });
  await owner.remove("访客", "gus");
  const seen = [];
  for await (const event of events) {
    if (seen.push(`${event.kind} ${event.visitor_id}`) === 2) events.close();
  }
  assert.deepEqual(seen, ["visit gus", "removed gus"]);
  await assert.rejects(guest.visitors("访客"), { code: "forbidden", status: 403 });
});

await test("operating", async () => {
  await Promise.all([client.alive(), client.ready()]);
  assert.equal((await client.status()).node.ready, true);
  await assert.rejects(new Footprints(url).status(), { code: "unauthorized" });

  const stopped = createServer().listen(0, "127.0.0.1");
  await once(stopped, "listening");
  const { port } = stopped.address() as AddressInfo;
  await once(stopped.close(), "close");
  await assert.rejects(new Footprints(`http://127.0.0.1:${port}`).ready(), { code: "unavailable", status: 0 });
});
