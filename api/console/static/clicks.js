// Drops repeated clicks before any handler sees them. The first click can change the page, so the second may land on
// anything: the next person's button, or the yes of a question that has just opened.

/** A click this soon after another, in milliseconds, and this near to it, in pixels, repeats it. */
const repeatInterval = 500;
const repeatDistance = 40;

/** The last click, if it was on a button or a link. @type {{click: MouseEvent, control: Element, time: number} | undefined} */
let last;

/** Enter and Space make clicks too, with no position. @param {MouseEvent} click */
const isByPointer = (click) => click.detail > 0;

/** @param {MouseEvent} click @param {Element | null} control */
function isRepeat(click, control) {
  if (!last) return false;
  if (click.detail > 1) return true; // the system's own double click, which may be set to be slower
  if (click.timeStamp - last.time > repeatInterval) return false;
  if (!isByPointer(click) || !isByPointer(last.click)) return control === last.control;
  return Math.hypot(click.clientX - last.click.clientX, click.clientY - last.click.clientY) < repeatDistance;
}

/** Restarts the interval when a slow action ends, since that is when rows move under an impatient pointer. */
export function extendRepeatInterval() {
  if (last) last.time = Math.max(last.time, performance.now());
}

/** @param {MouseEvent} click */
function dropIfRepeat(click) {
  const control = click.target instanceof Element ? click.target.closest("a, button:not([data-repeatable])") : null;
  if (last && isRepeat(click, control)) {
    last.time = Math.max(last.time, click.timeStamp);
    click.preventDefault();
    click.stopPropagation();
    return;
  }
  last = control ? { click, control, time: click.timeStamp } : undefined;
}

export function dropRepeatedClicks() {
  addEventListener("click", dropIfRepeat, { capture: true });
  // Someone who has changed a field means their next click.
  addEventListener("input", () => (last = undefined));
  addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
  });
}
