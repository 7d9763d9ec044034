// Usage: node load.js URL CALLS BATCHING
// The TypeScript side of BenchmarkServerCPU, in client/bench_test.go.
import { Footprints } from "footprints-client";

const [url, calls, batching] = process.argv.slice(2);
const footprints = new Footprints(url, { batching: batching === "true" });
const spaces = 1000;
let next = 0;

async function caller() {
  for (let n = ++next; n <= Number(calls); n = ++next) {
    const space = Math.floor(n / 3) % spaces;
    if (n % 3 === 0) await footprints.record(space, { visitor_id: `v${Math.floor(n / 3 / spaces) % 50}` });
    else if (n % 3 === 1) await footprints.visitors(space);
    else await footprints.stats(space, { fields: ["unread"] });
  }
}

await Promise.all(Array.from({ length: 64 }, caller));
