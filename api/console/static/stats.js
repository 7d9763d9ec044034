// A space's figures and its limiter.

import { find, write, writeToned } from "./dom.js";
import { ago, number, plural, timeZone } from "./format.js";

const meter = find("#window", HTMLProgressElement);

export function clearStats() {
  for (const figure of document.querySelectorAll("#space dd[id], #remaining, #window-text")) figure.textContent = figure.matches(".figure") ? "–" : "";
  meter.value = 0;
}

/** @param {import("./client.js").Stats} stats */
export function drawStats(stats) {
  const { seconds, visits, limit, remaining } = stats.window;
  write({
    "#total": number(stats.total_visits),
    "#anonymous": `${number(stats.anonymous_visits)} anonymous`,
    "#unique": number(stats.unique_visitors),
    "#today": number(stats.visits_today),
    "#zone": `since midnight, ${timeZone}`,
    "#seen": stats.seen_at ? `seen ${ago(stats.seen_at)}` : "never marked seen",
    "#remaining": remaining === null ? "No space limit" : `${number(remaining)} left`,
    "#window-text": `${limit ? `${number(visits)} of ${plural(limit, "visit")}` : plural(visits, "visit")} in the last ${number(seconds)} s`,
  });
  writeToned("#unread", stats.unread < 100 ? number(stats.unread) : "99+", stats.unread ? "good" : "");
  meter.value = limit ? visits / limit : 0;
  meter.dataset.tone = meter.value >= 1 ? "bad" : meter.value >= 0.8 ? "warn" : "good";
}
