// The trend: a bar for each bucket, read out by pointer or arrow keys.

import { client } from "./access.js";
import { element, input, make } from "./dom.js";
import { plural, timeZone } from "./format.js";
import { Refresher } from "./refresher.js";
import { readWithDetails } from "./server.js";

/** @import { Counts } from "./client.js" */
/** @typedef {keyof typeof steps} Step */

const hour = 3_600_000;
const day = 24 * hour;

const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });
const date = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const month = new Intl.DateTimeFormat(undefined, { month: "short", year: "numeric" });
const compact = new Intl.NumberFormat("en", { notation: "compact" });

/** The server counts distinct visitors only for steps of a day or more. */
const steps = {
  minute: { labels: clock, preposition: "at", hasVisitors: false },
  hour: { labels: clock, preposition: "at", hasVisitors: false },
  day: { labels: date, preposition: "on", hasVisitors: true },
  week: { labels: date, preposition: "in the week of", hasVisitors: true },
  month: { labels: month, preposition: "in", hasVisitors: true },
};

/**
 * The server widens a range to whole steps. Without `from`, its default range applies.
 * @type {Record<string, {step: Step, from?: (now: Date) => number}>}
 */
const ranges = {
  hour: { step: "minute" },
  day: { step: "hour", from: (now) => now.getTime() - 23 * hour },
  month: { step: "day" },
  quarter: { step: "week", from: (now) => now.getTime() - 11 * 7 * day },
  year: { step: "month", from: (now) => new Date(now.getFullYear(), now.getMonth() - 11).getTime() },
};

const bars = element("#bars");

/**
 * What is drawn. It is undefined until the range has loaded, since an empty chart would claim that nobody came.
 * @type {Counts | undefined}
 */
let counts;
let step = steps.day;
let picked = -1;

/** Shows a space's trend, and gives the Refresher that keeps it fresh. @param {string} space */
export function followTrend(space) {
  const refresher = new Refresher(element("#trend"), "The trend", async (signal) => {
    const range = ranges[input("#ranges :checked").value];
    const query = { step: range.step, from: range.from?.(new Date()), tz: timeZone, signal };
    const latest = await (steps[range.step].hasVisitors
      ? readWithDetails((server, withDetails) => server.counts(space, { ...query, include: withDetails ? ["visitors"] : undefined }))
      : client().counts(space, query));
    signal.throwIfAborted();
    step = steps[range.step];
    draw(latest);
  });
  element("#ranges").onchange = () => {
    draw(undefined);
    void refresher.now();
  };
  draw(undefined);
  return refresher;
}

/** @param {Counts | undefined} latest */
function draw(latest) {
  counts = latest;
  const buckets = counts?.buckets ?? [];
  const top = roundUp(Math.max(...buckets.map((bucket) => bucket.visits), 1));
  /** @param {number | null | undefined} n */
  const height = (n) => (n ? `max(2px, ${(100 * n) / top}%)` : "0");
  while (bars.children.length > buckets.length) bars.lastChild?.remove();
  while (bars.children.length < buckets.length) bars.append(make("span"));
  bars.querySelectorAll("span").forEach((bar, i) => {
    bar.style.setProperty("--visits", height(buckets[i].visits));
    bar.style.setProperty("--visitors", height(buckets[i].visitors));
  });
  const [ticks, labelled] = buckets.length ? [[top, top / 2, 0], [0, buckets.length >> 1, buckets.length - 1]] : [[], []];
  element("#scale").replaceChildren(...ticks.map((n) => make("span", compact.format(n))));
  element("#axis").replaceChildren(...labelled.map((i) => make("span", step.labels.format(buckets[i].start))));
  element("#legend").hidden = !buckets.some((bucket) => bucket.visitors);
  pick(picked);
}

/** The top of the scale: a round number whose half is whole. @param {number} most */
function roundUp(most) {
  const unit = 10 ** Math.floor(Math.log10(most));
  return unit * ([1, 2, 3, 4, 6, 8].find((n) => n * unit >= most && (n * unit) % 2 === 0) ?? 10);
}

/** @param {number} index of a bucket, or -1 for the total */
function pick(index) {
  const buckets = counts?.buckets ?? [];
  picked = Math.min(index, buckets.length - 1);
  const reading = element("#reading");
  reading.replaceChildren();
  if (counts) {
    const bucket = buckets[picked];
    const { visits, visitors } = bucket ?? { visits: counts.total, visitors: counts.visitors };
    const when = bucket ? `${step.preposition} ${step.labels.format(bucket.start)}` : "in this range";
    reading.append(make("strong", plural(visits, "visit")), ` ${when}`, typeof visitors === "number" ? ` · ${plural(visitors, "visitor")}` : "");
  }
  bars.querySelectorAll("span").forEach((bar, i) => bar.classList.toggle("picked", i === picked));
  Object.assign(bars, { ariaValueMax: String(buckets.length), ariaValueNow: String(picked + 1), ariaValueText: reading.textContent || "Not loaded" });
}

bars.onpointerdown = bars.onpointermove = (event) => {
  const { left, width } = bars.getBoundingClientRect();
  pick(Math.floor(((event.clientX - left) / width) * bars.children.length));
};
bars.onpointerleave = (event) => pick(event.pointerType === "touch" ? picked : -1);
bars.onblur = () => pick(-1);
bars.onkeydown = (event) => {
  const last = bars.children.length - 1;
  const target = { ArrowLeft: picked < 0 ? last : Math.max(picked - 1, 0), ArrowRight: picked + 1, Home: 0, End: last }[event.key];
  if (target === undefined) return;
  event.preventDefault();
  pick(target);
};
