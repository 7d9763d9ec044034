import { FootprintsError } from "./errors.js";
import { json } from "./request.js";
import { type Backoff, isTransient } from "./retry.js";
import type { Transport } from "./transport.js";
import type { BatchVisit, Result, Visit } from "./types.js";

/** Encodes a visit. One without an idempotency key gets a random one, so that a retry cannot count twice. */
export function encodeVisit(visit: Visit): string {
  // crypto.randomUUID is missing from pages that are served without TLS.
  return json({ ...visit, visit_id: visit.visit_id ?? crypto.getRandomValues(new Uint32Array(4)).join("-") });
}

/** Reads a duplicate of a random key as a success, since only an earlier attempt of this call can have used it. */
export function settle(visit: Visit, result: Result): Result {
  const { reason, ...rest } = result;
  return reason === "duplicate" && (visit.visit_id ?? null) === null ? { ...rest, recorded: true } : result;
}

const failureReasons = new Set<Result["reason"]>(["rate_limited", "invalid", "unavailable", "unknown", "internal"]);

/** Posts visits to /visits, and sends again those that are unavailable or unknown. */
export async function recordAll(
  transport: Transport,
  backoff: Backoff,
  visits: readonly BatchVisit[],
  backfill: boolean,
  signal: AbortSignal | undefined,
): Promise<Result[]> {
  const results: Result[] = [];
  let pending = visits.flatMap((visit, index) => {
    try {
      return [{ visit, index, text: encodeVisit(visit) }];
    } catch (error) {
      if (!(error instanceof FootprintsError)) throw error;
      results[index] = { recorded: false, reason: "invalid", detail: error.detail };
      return [];
    }
  });
  let mayHaveRecorded = false;
  while (pending.length > 0) {
    let retryAfter: number;
    try {
      const answers = await post(transport, pending, backfill, signal);
      mayHaveRecorded = true;
      pending = pending.filter(({ visit, index }, n) => {
        const answer = answers[n] as Result;
        // A refusal does not clear up the doubt about an earlier attempt.
        if (results[index]?.reason !== "unknown" || !failureReasons.has(answer.reason)) results[index] = settle(visit, answer);
        return answer.reason === "unavailable" || answer.reason === "unknown";
      });
      retryAfter = answers.some((answer) => answer.reason === "unavailable") ? 1 : 0;
    } catch (error) {
      if (!(error instanceof FootprintsError)) throw error;
      if (error.code === "unknown") {
        mayHaveRecorded = true;
        for (const { index } of pending) results[index] = { recorded: false, reason: "unknown", detail: error.detail };
      }
      if (isTransient(error.code) && (await backoff.wait(error.retryAfter))) continue;
      if (mayHaveRecorded) break;
      throw error;
    }
    if (pending.length > 0 && !(await backoff.wait(retryAfter))) break;
  }
  return results;
}

async function post(transport: Transport, visits: { text: string }[], backfill: boolean, signal: AbortSignal | undefined): Promise<Result[]> {
  const body = `{"visits":[${visits.map((visit) => visit.text).join(",")}],"backfill":${backfill}}`;
  const answer = (await transport.json({ method: "POST", path: "/visits", body }, signal)) as { results?: Result[] } | undefined;
  if (answer?.results?.length !== visits.length) {
    throw new FootprintsError("unexpected", "the answer does not hold one result for each visit");
  }
  return answer.results;
}
