const unread = /** @type {HTMLElement} */ (document.querySelector("#unread"));
const badge = /** @type {HTMLElement} */ (unread.parentElement);
const hideMe = /** @type {HTMLInputElement} */ (document.querySelector("#hide-me"));

// The backend writes the badge into each page. Where the widget is on show, the badge follows it.
document.addEventListener("footprints-update", (event) => {
  const { detail } = /** @type {CustomEvent<{unread: number}>} */ (event);
  unread.textContent = String(detail.unread);
  badge.hidden = detail.unread === 0;
});

// Each change waits for the one before, so that quick clicks reach the backend in order.
let saving = Promise.resolve();
hideMe.addEventListener("change", () => {
  const hidden = hideMe.checked;
  saving = saving.then(async () => {
    const response = await fetch(`/hide-me${location.search}&hidden=${hidden}`, { method: "POST" }).catch(() => undefined);
    if (response?.ok) return;
    hideMe.checked = !hidden;
    alert("The change could not be saved.");
  });
});
