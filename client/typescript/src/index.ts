export { Footprints, type Options, type WatchOptions } from "./client.js";
export { FootprintsError, type ErrorCode } from "./errors.js";
export type { EventStream } from "./events.js";
export type { Retry } from "./retry.js";
export type { Routes } from "./routes.js";
export { signToken, type Claims, type TokenScope } from "./token.js";
export type * from "./types.js";
