// The trend: a bar for each bucket, read out by pointer or arrow keys.

import { zone } from "./api.js";
import { element, input, make } from "./dom.js";
import { plural } from "./format.js";

/** @import { Counts } from "./api.js" */

const hour = 3_600_000;

/** Without a span, the server's default range applies. @type {Record<string, {step: string, span?: number}>} */
const ranges = { hour: { step: "minute" }, day: { step: "hour", span: 23 * hour }, month: { step: "day" }, quarter: { step: "day", span: 89 * 24 * hour } };

const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const bars = element("#bars");

/** @type {Counts} */
let counts = { total: 0, buckets: [] };
let labels = days;
let picked = -1;

export function countsQuery() {
  const { step, span } = ranges[input("#ranges :checked").value];
  return { step, tz: zone, from: span ? String(Date.now() - span) : "" };
}

export const clearChart = () => drawChart({ total: 0, buckets: [] }, "day");

/** @param {Counts} latest @param {string} step */
export function drawChart(latest, step) {
  [counts, labels] = [latest, step === "day" ? days : clock];
  const { buckets } = counts;
  const top = roundUp(Math.max(...buckets.map((bucket) => bucket.visits), 1));
  while (bars.children.length > buckets.length) bars.lastChild?.remove();
  while (bars.children.length < buckets.length) bars.append(make("span"));
  bars.querySelectorAll("span").forEach((bar, i) => bar.style.setProperty("--height", buckets[i].visits ? `max(2px, ${(100 * buckets[i].visits) / top}%)` : "0"));
  element("#scale").replaceChildren(...[top, top / 2, 0].map((n) => make("span", compact.format(n))));
  const marked = buckets.length ? [0, buckets.length >> 1, buckets.length - 1] : [];
  element("#axis").replaceChildren(...marked.map((i) => make("span", labels.format(buckets[i].start))));
  pick(picked);
}

/** The top of the scale: a round number whose half is whole. @param {number} most */
function roundUp(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((n) => n * unit >= most && (n * unit) % 2 === 0) ?? 10);
}

/** @param {number} index of a bucket, or -1 for the total */
function pick(index) {
  picked = Math.min(index, counts.buckets.length - 1);
  const bucket = counts.buckets[picked];
  const visits = plural(bucket ? bucket.visits : counts.total, "visit");
  const when = bucket ? ` ${labels === days ? "on" : "at"} ${labels.format(bucket.start)}` : " in this range";
  element("#reading").replaceChildren(make("strong", visits), when);
  [...bars.children].forEach((bar, i) => bar.classList.toggle("picked", i === picked));
  Object.assign(bars, { ariaValueMax: String(counts.buckets.length), ariaValueNow: String(picked + 1), ariaValueText: visits + when });
}

bars.onpointerdown = bars.onpointermove = (event) => {
  const { left, width } = bars.getBoundingClientRect();
  pick(Math.floor(((event.clientX - left) / width) * counts.buckets.length));
};
bars.onpointerleave = (event) => pick(event.pointerType === "touch" ? picked : -1);
bars.onblur = () => pick(-1);
bars.onkeydown = (event) => {
  const last = counts.buckets.length - 1;
  const target = { ArrowLeft: picked < 0 ? last : Math.max(picked - 1, 0), ArrowRight: picked + 1, Home: 0, End: last }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  pick(target);
};
