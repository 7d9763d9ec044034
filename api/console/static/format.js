// Numbers and times as people read them.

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
