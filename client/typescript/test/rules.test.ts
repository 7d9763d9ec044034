// Retries, batching and checks of input, against scripted answers.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Footprints, type Options } from "footprints-client";

interface Sent {
  path: string;
  body: string;
  signal: AbortSignal;
}
type Answer = (sent: Sent) => Response | Promise<Response>;

const reply = (status: number, body: unknown): Answer => () => Response.json(body, { status });
const text = (status: number, body: string): Answer => () => new Response(body, { status });
const created = reply(201, { recorded: true, visited_at: 1 });
const unknown = reply(504, { code: "unknown" });
const unavailable = reply(503, { code: "unavailable", retry_after: 1 });
const limited = (seconds: number) => reply(429, { code: "rate_limited", scope: "visitor", retry_after: seconds });
const hung: Answer = ({ signal }) => new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));

const pathsOf = (sent: Sent): string[] =>
  sent.path === "/batch" ? (JSON.parse(sent.body) as { requests: Sent[] }).requests.map((request) => request.path) : [sent.path];

/** Answers a read of the space N with total_visits N, and refuses the space "bad". */
const echo: Answer = (sent) => {
  const responses = pathsOf(sent).map((path) =>
    path.includes("bad") ? { status: 400, body: { code: "invalid" } } : { status: 200, body: { total_visits: Number(path.split("/")[2]) } },
  );
  return sent.path === "/batch" ? Response.json({ responses }) : Response.json(responses[0].body, responses[0]);
};

/** Gives the answers in turn, and the last one ever after. */
function scripted(answers: Answer[], options: Options = {}) {
  const log: Sent[] = [];
  const fetch = async (url: unknown, init?: RequestInit) => {
    const sent = { path: (url as string).replace("http://127.0.0.1/prefix", ""), body: init?.body as string, signal: init?.signal as AbortSignal };
    return answers[Math.min(log.push(sent), answers.length) - 1](sent);
  };
  const sizes = () => log.map((sent) => pathsOf(sent).length);
  return { client: new Footprints("http://127.0.0.1/prefix/", { ...options, fetch }), log, sizes };
}

const range = (length: number) => Array.from({ length }, (_, n) => n);

const policies: Record<string, [answers: Answer[], outcome: string, attempts: number, waited: number]> = {
  "waits as told": [[limited(3), created], "recorded", 2, 3000],
  "not past maxWait": [[limited(3)], "rate_limited", 2, 3000],
  "not past attempts": [[unavailable], "unavailable", 4, 3000],
  "backs off": [[unknown], "unknown", 4, 350],
  "doubt outlasts refusal": [[unknown, limited(60)], "unknown", 2, 50],
  "a duplicate of its own key": [[unknown, reply(200, { recorded: false, reason: "duplicate" })], "recorded", 2, 50],
  "a proxy's error": [[text(502, "<html>"), created], "recorded", 2, 50],
  "bad input": [[reply(400, { code: "invalid" })], "invalid", 1, 0],
  "a redirect": [[text(302, "")], "unexpected", 1, 0],
  "another server": [[text(200, "<html>")], "unexpected", 1, 0],
};
for (const [name, [answers, outcome, attempts, waited]] of Object.entries(policies)) {
  await test(`retry: ${name}`, async (t) => {
    const timeout = 1e6;
    let paused = 0;
    t.mock.method(Math, "random", () => 0);
    t.mock.method(globalThis, "setTimeout", (wake: () => void, milliseconds: number) => {
      if (milliseconds === timeout) return;
      paused += milliseconds;
      queueMicrotask(wake);
    });
    const { client, log } = scripted(answers, { timeout });
    const got = await client.record("bob", { visitor_id: "ann" }).then(
      (result) => result.reason ?? "recorded",
      (error: { code: string }) => error.code,
    );
    assert.deepEqual([got, log.length, paused], [outcome, attempts, waited]);
    assert.equal(log.at(-1)?.body, log[0].body);
  });
}

await test("an abort ends the wait for a retry", async () => {
  const { client } = scripted([limited(3600)], { retry: { maxWait: 1e7 } });
  await assert.rejects(client.stats("bob", { signal: AbortSignal.timeout(10) }), { code: "rate_limited", scope: "visitor", retryAfter: 3600 });
});

await test("an attempt times out", async () => {
  await assert.rejects(scripted([hung], { timeout: 10, retry: false }).client.stats("bob"), { code: "unknown", status: 0 });
});

await test("a visit without a key is not repeated", async () => {
  const { client, log } = scripted([unknown]);
  await assert.rejects(client.recordAsMember("bob"), { code: "unknown" });
  assert.equal(log.length, 1);
});

await test("recordBatch sends again only what is unsettled", async () => {
  const results = (...reasons: string[]) => reply(200, { results: reasons.map((reason) => (reason ? { recorded: false, reason } : { recorded: true })) });
  const { client, log } = scripted([results("", "unknown", "rate_limited", "unknown"), results("duplicate", "rate_limited")]);
  const got = await client.recordBatch(["a", "..", "b", "c", "d"].map((visitor_id) => ({ space_id: "bob", visitor_id })));
  assert.deepEqual(got.map((result) => result.reason), [undefined, "invalid", undefined, "rate_limited", "unknown"]);
  assert.deepEqual(log[1].body.match(/(?<="visitor_id":")./g), ["b", "d"]);
});

await test("a lone call waits for no timer, and is no batch", async (t) => {
  t.mock.method(globalThis, "setTimeout", () => {});
  const { client, log } = scripted([echo]);
  for (const n of range(2)) await client.stats(n);
  assert.deepEqual(log.map((sent) => sent.path), ["/spaces/0/stats", "/spaces/1/stats"]);
});

await test("calls share a request, and keep their own answers", async () => {
  for (const [batching, want] of [[true, [4]], [false, [1, 1, 1, 1]]] as const) {
    const { client, sizes } = scripted([echo], { batching });
    const refused = assert.rejects(client.stats("bad"), { code: "invalid", status: 400 });
    const answers = await Promise.all(range(3).map((n) => client.stats(n)));
    await refused;
    assert.deepEqual([answers.map((stats) => stats.total_visits), sizes()], [range(3), want]);
  }
});

await test("calls of different ticks gather behind a hung one, and go without it", async (t) => {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const { client, sizes } = scripted([hung, echo]);
  const calls = [];
  for (const n of range(4)) {
    calls.push(client.stats(n));
    await nextTurn();
  }
  t.mock.timers.tick(2);
  await Promise.all(calls.slice(1));
  assert.deepEqual(sizes(), [1, 3]);
});

await test("an abort ends only its own call, and the last one ends the request", async () => {
  const { client, log, sizes } = scripted([hung]);
  const controllers = range(3).map(() => new AbortController());
  const calls = controllers.map(({ signal }) => client.remove("bob", "ann", { signal }));
  for (const [n, code] of ["unavailable", "unknown", "unknown"].entries()) {
    assert.notEqual(log[0]?.signal.aborted, true);
    controllers[n].abort();
    await assert.rejects(calls[n], { code });
    await nextTurn();
  }
  assert.deepEqual([sizes(), log[0].signal.aborted], [[2], true]);
});

await test("batches keep to the limits", async () => {
  const { client, log, sizes } = scripted([echo]);
  await Promise.all(range(2500).map((n) => client.stats(n)));
  await Promise.all(range(300).map((n) => client.visitors(n, { limit: 100 })));
  assert.deepEqual(sizes(), [1000, 1000, 500, 200, 100]);
  await Promise.all(range(200).map((n) => client.record(n, { visitor_name: "访".repeat(5000) })));
  assert.ok(log.every((sent) => Buffer.byteLength(sent.body) < 2 ** 20));
});

await test("a refused batch is sent call by call", async () => {
  const { client, sizes } = scripted([text(413, "<html>"), echo], { retry: false });
  await Promise.all(range(3).map((n) => client.stats(n)));
  assert.deepEqual(sizes(), [3, 1, 1, 1]);
});

await test("a write of an explicit batch stays in doubt after a lost answer", async () => {
  const refusal = { status: 503, body: { code: "unavailable" } };
  const { client } = scripted([unknown, reply(200, { responses: [refusal, refusal] })]);
  const results = await client.batch((b) => [b.remove("bob", "ann"), b.stats("bob")]);
  assert.deepEqual(results.map((result) => result.status === "rejected" && (result.reason as { code: string }).code), ["unknown", "unavailable"]);
});

await test("bad input is refused before anything is sent", async () => {
  const { client, log } = scripted([created]);
  const calls: Promise<unknown>[] = [
    ...[".", "..", "../../alice", "a/./b", "", "\ud800", 2 ** 53, 0.5].flatMap((id) => [
      client.record(id, { visitor_id: "ann" }),
      client.record("bob", { visitor_id: id }),
      client.block("bob", id),
      client.updateProfile(id, {}),
      client.watch(id),
      client.exportPerson(id),
    ]),
    client.eraseSpace(undefined as never),
    client.record("bob", { visitor_id: "ann", visited_at: new Date("soon") }),
    client.markSeen("bob", { until: NaN }),
  ];
  await Promise.all(calls.map((call) => assert.rejects(call, { code: "invalid" })));
  assert.equal(log.length, 0);
  for (const url of ["", "localhost:8080", "ftp://localhost", "http://localhost/?a=b"]) assert.throws(() => new Footprints(url), TypeError);
});

await test("a stored id that a proxy could rewrite is removed through a batch", async () => {
  for (const id of ["..", "../../alice", "/alice"]) {
    const { client, log } = scripted([echo], { batching: false });
    await client.eraseSpace(id);
    assert.deepEqual([log[0].path, pathsOf(log[0])], ["/batch", [`/spaces/${encodeURIComponent(id)}`]]);
  }
});

await test("an export that was cut off is an error", async () => {
  await assert.rejects(scripted([text(200, '{"id":"ann","stats":{}')]).client.exportText("ann"), { code: "unexpected" });
});

await test("a silent stream ends", async () => {
  const silent = () => new Response(new ReadableStream(), { headers: { "Content-Type": "text/event-stream" } });
  const events = await scripted([silent]).client.watch("bob", { idleTimeout: 10 });
  assert.deepEqual(await events[Symbol.asyncIterator]().next(), { done: true, value: undefined });
});
