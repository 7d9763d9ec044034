// Numbers, times, names and errors as people read them.

import { FootprintsError } from "./client.js";

export const timeZone = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @param {number} n */
export const number = (n) => n.toLocaleString("en");

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 3);
  return `${number(Math.round((10 * n) / 1024 ** power) / 10)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} time in Unix milliseconds */
export function ago(time) {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h ago`;
  if (minutes < 30 * 24 * 60) return `${plural(Math.floor(minutes / (24 * 60)), "day")} ago`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

/** White space, and the characters that look like it, at either end of a text. */
const outerBlanks = /^[\s\u200b\u2060\u2800\u3164]+|[\s\u200b\u2060\u2800\u3164]+$/g;

/** @param {string} text */
export const trimBlanks = (text) => text.replace(outerBlanks, "");

/** Ids and names are taken exactly as sent, so blanks that could not be seen are drawn as ␣. @param {string} text */
export const showBlanks = (text) => text.replace(outerBlanks, (blanks) => "␣".repeat(blanks.length));

/** Puts an id or a name into a sentence, isolated so that right-to-left text cannot reorder the words around it. @param {string} text */
export const mention = (text) => `\u2068${showBlanks(text)}\u2069`;

/** Says in a sentence why a call failed. @param {unknown} error */
export function explain(error) {
  if (!(error instanceof FootprintsError)) return error instanceof Error ? error.message : String(error);
  if (error.status === 0 && error.code !== "invalid" && error.code !== "unexpected") return "The server did not answer.";
  const startsWithFieldName = /^\w+_/.test(error.detail);
  return `${startsWithFieldName ? error.detail : error.detail.replace(/^./, (first) => first.toUpperCase())}.`;
}
