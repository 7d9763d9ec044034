import { invalid } from "./errors.js";
import type { Effect } from "./retry.js";
import type { Id } from "./types.js";

export interface ApiRequest {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** Escaped, and with its query. */
  path: string;
  /** JSON text, so that a retry sends the same even if the caller's object has changed. */
  body?: string;
  /** The most rows or buckets that it may ask for, which count against a batch's limit. */
  rows?: number;
  /** Keeps it out of automatic batches. */
  alone?: boolean;
  effect?: Effect;
}

export const effectOf = (request: ApiRequest): Effect => request.effect ?? (request.method === "GET" ? "read" : "idempotent");

/** Refuses what would reach the server as some other id. */
export function idText(field: string, id: Id): string {
  if (typeof id === "bigint" || Number.isSafeInteger(id)) return String(id);
  if (typeof id !== "string") throw invalid(`${field} must be a string, a safe integer or a bigint`);
  if (id === "") throw invalid(`${field} is empty`);
  if (/\p{Surrogate}/u.test(id)) throw invalid(`${field} is not valid Unicode`);
  return id;
}

/** Also refuses an id with a dot segment. One that is already stored can be read and removed, but gets no new data. */
export function plainId(field: string, id: Id): string {
  const text = idText(field, id);
  if (/(^|\/)\.\.?(\/|$)/.test(text)) throw invalid(`${field} must not have . or .. as a segment`);
  return text;
}

/** A template tag that checks and escapes each id. */
export function path(parts: TemplateStringsArray, ...ids: Id[]): string {
  return String.raw(parts, ...ids.map((id) => encodeURIComponent(idText("an id in the path", id))));
}

/** Browsers resolve dot segments, and proxies may decode and merge slashes. Either would lead a URL to another id. */
export const isSafeInURL = (request: ApiRequest) => !/^[^?]*(%2F|\/\.\.?(\/|\?|$))/.test(request.path);

type Parameter = string | number | boolean | Date | readonly string[] | undefined;

export function query(parameters: Record<string, Parameter>): string {
  let text = "";
  for (const [name, value] of Object.entries(parameters)) {
    if (value === undefined) continue;
    text += `${text ? "&" : "?"}${name}=${encodeURIComponent(value instanceof Date ? timeText(name, value) : String(value))}`;
  }
  return text;
}

/** Uses RFC 3339, since the server reads small numbers as seconds. */
function timeText(field: string, time: Date): string {
  if (Number.isNaN(time.getTime())) throw invalid(`${field} is an invalid Date`);
  return time.toISOString();
}

/** Encodes a body. JSON.stringify alone would send a bad time as null, which means now, and would round a large id. */
export function json(body: object): string {
  const fields: Record<string, unknown> = { ...body };
  for (const [name, value] of Object.entries(fields)) {
    if (value === undefined || value === null) continue;
    if (value instanceof Date) fields[name] = timeText(name, value);
    else if (name === "visit_id") fields[name] = idText(name, value as Id);
    else if (name.endsWith("_id")) fields[name] = plainId(name, value as Id);
    else if (typeof value === "number" && !Number.isFinite(value)) throw invalid(`${name} is not a finite number`);
  }
  return JSON.stringify(fields);
}
