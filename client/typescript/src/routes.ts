import { type ApiRequest, json, path, plainId, query } from "./request.js";
import type * as T from "./types.js";
import { encodeVisit, settle } from "./visits.js";

const defaultRows = 20;

const visitsOf = (space: T.Id) => path`/spaces/${plainId("space", space)}/visits`;

/** The calls that are one request each, and can so be part of a batch. */
export class Routes {
  readonly #send: (request: ApiRequest, signal: AbortSignal | undefined) => Promise<unknown>;

  constructor(send: (request: ApiRequest, signal: AbortSignal | undefined) => Promise<unknown>) {
    this.#send = send;
  }

  #get<Answer>(target: string, rows: number, signal: AbortSignal | undefined): Promise<Answer> {
    return this.#send({ method: "GET", path: target, rows }, signal) as Promise<Answer>;
  }

  #page<Page>(target: string, { signal, ...parameters }: T.Paging): Promise<Page> {
    return this.#get(target + query(parameters), parameters.limit ?? defaultRows, signal);
  }

  /** Records one visit. One that is ignored, such as a self visit, has a `reason` and is no error. */
  async record(space: T.Id, visit: T.Visit, { include, signal }: T.CallOptions & { include?: readonly "unread"[] } = {}): Promise<T.Result> {
    const target = visitsOf(space) + query({ include });
    return settle(visit, (await this.#send({ method: "POST", path: target, body: encodeVisit(visit) }, signal)) as T.Result);
  }

  /** Records a visit by the token's member. It has no idempotency key, so it is not repeated after `unknown`. */
  async recordAsMember(space: T.Id, visit: Pick<T.Visit, "source" | "anonymous"> = {}, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "POST", path: visitsOf(space), body: json(visit), effect: "once" }, signal);
  }

  /** Reads one page of a space's visitors, newest first. */
  async visitors(space: T.Id, options: T.VisitorQuery = {}): Promise<T.VisitorPage> {
    return this.#page(path`/spaces/${space}/visitors`, options);
  }

  /** Looks up one visitor's entry in a space. */
  async visitor(space: T.Id, visitor: T.Id, { signal }: T.CallOptions = {}): Promise<T.Visitor | null> {
    return (await this.#get<{ visitor: T.Visitor | null }>(path`/spaces/${space}/visitors/${visitor}`, 1, signal)).visitor;
  }

  /** Sums up a space. With `fields`, the answer has only those. */
  async stats<Field extends keyof T.Stats = keyof T.Stats>(
    space: T.Id,
    { signal, ...parameters }: T.StatsQuery<Field> = {},
  ): Promise<Pick<T.Stats, Field>> {
    return this.#get(path`/spaces/${space}/stats` + query(parameters), 1, signal);
  }

  /** Reads a space's trend. The default is the last 30 days, by day, in UTC. */
  async counts(space: T.Id, { signal, ...parameters }: T.CountQuery = {}): Promise<T.Counts> {
    // The longest default range has 720 buckets, and no range has over 2,000.
    return this.#get(path`/spaces/${space}/counts` + query(parameters), parameters.from === undefined ? 720 : 2000, signal);
  }

  /** Reads one page of the visitors whom a space has blocked. */
  async blocks(space: T.Id, options: T.Paging = {}): Promise<T.BlockPage> {
    return this.#page(path`/spaces/${space}/blocks`, options);
  }

  /** Reads one page of where a visitor has been. */
  async spacesVisited(visitor: T.Id, options: T.Paging = {}): Promise<T.SpacePage> {
    return this.#page(path`/visitors/${visitor}/spaces`, options);
  }

  /** Reads one page of all spaces, for digests. It may lag by one flush. */
  async spaces(options: T.SpaceQuery = {}): Promise<T.DigestPage> {
    const { signal, ...parameters } = options;
    // It scans a table, and the rest of an automatic batch would wait for it.
    return (await this.#send({ method: "GET", path: "/spaces" + query(parameters), alone: true }, signal)) as T.DigestPage;
  }

  /** Reads a member's name, data and state. */
  async profile(visitor: T.Id, { signal }: T.CallOptions = {}): Promise<T.Profile> {
    return this.#get(path`/visitors/${visitor}`, 1, signal);
  }

  /** Clears the badge through `until`, or through now. Pass the top row's `visited_at` to miss nobody. */
  async markSeen(space: T.Id, { until, signal }: T.CallOptions & { until?: T.Time } = {}): Promise<void> {
    await this.#send({ method: "PUT", path: path`/spaces/${space}/seen`, body: json({ until }) }, signal);
  }

  /** Takes a visitor off a space's list. A later visit shows again. */
  async remove(space: T.Id, visitor: T.Id, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "DELETE", path: path`/spaces/${space}/visitors/${visitor}` }, signal);
  }

  /** Removes a visitor from a space, and ignores their later visits to it. */
  async block(space: T.Id, visitor: T.Id, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "PUT", path: path`/spaces/${plainId("space", space)}/blocks/${plainId("visitor", visitor)}` }, signal);
  }

  /** Ends a block. The removed entry does not come back. */
  async unblock(space: T.Id, visitor: T.Id, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "DELETE", path: path`/spaces/${space}/blocks/${visitor}` }, signal);
  }

  // The three calls below can be slow, and the rest of a batch would wait for them. So they join no automatic batch.

  /** Changes a member's name, data or state. An absent field is left alone, and null clears it. */
  async updateProfile(visitor: T.Id, change: T.ProfileChange, { signal }: T.CallOptions = {}): Promise<void> {
    const target = path`/visitors/${plainId("visitor", visitor)}`;
    await this.#send({ method: "PATCH", path: target, body: json(change), alone: true }, signal);
  }

  /** Erases a visitor's entries, name and data. Their state, and blocks against them, stay. */
  async eraseVisitor(visitor: T.Id, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "DELETE", path: path`/visitors/${visitor}`, alone: true }, signal);
  }

  /** Erases a space's list, counts and blocks. */
  async eraseSpace(space: T.Id, { signal }: T.CallOptions = {}): Promise<void> {
    await this.#send({ method: "DELETE", path: path`/spaces/${space}`, alone: true }, signal);
  }
}
