import type { Problem } from "./types.js";

/** The server's codes, and `unexpected` for an answer that did not come from Footprints. */
export type ErrorCode = Problem["code"] | "unexpected";

interface Particulars {
  status?: number;
  scope?: Problem["scope"];
  retryAfter?: number;
  cause?: unknown;
}

/** Says why a call failed. After `unavailable` nothing was changed; after `unknown` a write may or may not have happened. */
export class FootprintsError extends Error {
  override readonly name = "FootprintsError";
  readonly code: ErrorCode;
  /** Names the field and the cause. */
  readonly detail: string;
  /** Zero when the server gave no answer. */
  readonly status: number;
  /** The limit that is used up, with `rate_limited`. */
  readonly scope: Problem["scope"];
  /** In seconds; zero when the server named no time. */
  readonly retryAfter: number;

  constructor(code: ErrorCode, detail: string, { status = 0, scope, retryAfter = 0, cause }: Particulars = {}) {
    super(`footprints: ${code}: ${detail}`, cause === undefined ? undefined : { cause });
    this.code = code;
    this.detail = detail;
    this.status = status;
    this.scope = scope;
    this.retryAfter = retryAfter;
  }
}

export const invalid = (detail: string) => new FootprintsError("invalid", detail);

export const notSent = (cause: unknown) => new FootprintsError("unavailable", "the call was aborted before it was sent", { cause });

/** Node tells whether a connection was ever made. A browser does not, so there every failure leaves a write in doubt. */
export function connectionFailure(cause: unknown): FootprintsError {
  return neverConnected(cause)
    ? new FootprintsError("unavailable", "the server cannot be reached", { cause })
    : new FootprintsError("unknown", "the server did not answer", { cause });
}

function neverConnected(error: unknown): boolean {
  if (typeof error !== "object" || error === null) return false;
  if ("syscall" in error) return error.syscall === "connect" || error.syscall === "getaddrinfo";
  if ("errors" in error && Array.isArray(error.errors)) return error.errors.every(neverConnected);
  return "cause" in error && neverConnected(error.cause);
}

/** Reads a refusal, which may come from a proxy and so have any body. */
export function refusal(status: number, body: unknown, retryAfter = 0): FootprintsError {
  const problem: Partial<Problem> = typeof body === "object" && body !== null ? body : {};
  if (typeof problem.code === "string") {
    return new FootprintsError(problem.code, problem.detail ?? "", { status, scope: problem.scope, retryAfter: problem.retry_after ?? retryAfter });
  }
  // Even a proxy's 503 may come after it has passed the request on.
  const code = status === 429 ? "rate_limited" : status >= 500 ? "unknown" : "unexpected";
  return new FootprintsError(code, `something other than Footprints answered ${status}`, { status, retryAfter });
}
