// The shapes of bodies come from api/openapi.json, through the generated schema.ts.
import type { components } from "./schema.js";

type Schemas = components["schemas"];

/** A whole number stands for its decimal text. */
export type Id = string | number | bigint;
/** A Date, Unix seconds, Unix milliseconds or RFC 3339. Answers always hold Unix milliseconds. */
export type Time = Date | Schemas["TimeInput"];

/** Lets a body take every form of Id and Time. */
type Input<Body> = { [Field in keyof Body]: Field extends `${string}_id` ? Id : Field extends "visited_at" ? Time : Body[Field] };

export type Visit = Input<Schemas["Visit"]>;
export type BatchVisit = Input<Schemas["BatchVisit"]>;
export type Result = Schemas["BatchResult"] & Pick<Schemas["Recorded"], "unread" | "notify">;
export type Visitor = Schemas["Visitor"];
export type VisitorPage = Schemas["VisitorPage"];
export type Stats = Schemas["Stats"];
export type Counts = Schemas["Counts"];
export type Block = Schemas["Block"];
export type BlockPage = Schemas["BlockPage"];
export type SpaceVisited = Schemas["SpaceVisited"];
export type SpacePage = Schemas["SpacePage"];
export type DigestRow = Schemas["DigestRow"];
export type DigestPage = Schemas["DigestPage"];
export type Profile = Schemas["Profile"];
export type ProfileChange = Schemas["ProfileChange"];
export type Export = Schemas["Export"];
export type Status = Schemas["Status"];
export type Problem = Schemas["Problem"];
export type SpaceEvent = ({ kind: "visit" } & Schemas["VisitEvent"]) | ({ kind: "removed" } & Schemas["RemovedEvent"]);

export interface CallOptions {
  /** Ends the call, and no other that shares its batch. */
  signal?: AbortSignal;
}

export interface Paging extends CallOptions {
  /** The default is 20 for one page, and the largest page for an iterator. */
  limit?: number;
  /** The `next_cursor` of the page before. */
  cursor?: string;
}

export interface VisitorQuery extends Paging {
  since?: Time;
  include?: readonly ("visit_count" | "stats" | "mutual")[];
  tz?: string;
}

export interface StatsQuery<Field extends keyof Stats> extends CallOptions {
  fields?: readonly Field[];
  tz?: string;
}

export interface CountQuery extends CallOptions {
  from?: Time;
  to?: Time;
  step?: "minute" | "hour" | "day" | "week" | "month";
  tz?: string;
  include?: readonly "visitors"[];
}

export interface SpaceQuery extends Paging {
  visited_since?: Time;
  unread?: boolean;
}
