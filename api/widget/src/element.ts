import { Feed } from "./feed.js";
import { memberOf } from "./token.js";
import { defaultTexts, View } from "./view.js";

const feedAttributes = ["server", "space", "token", "token-url", "limit"];

/** Browsers allow a server only six HTTP/1.1 connections, so a tab that stays hidden this long gives up its stream. */
const hiddenTimeout = 10_000;

const scriptFolder = document.currentScript instanceof HTMLScriptElement ? new URL(".", document.currentScript.src || location.href).href : "/";

/** Ties a Feed to a View, and restarts the feed when its attributes change. */
class VisitorsElement extends HTMLElement {
  static readonly observedAttributes = [...feedAttributes, "lang", "profile-url", ...Object.keys(defaultTexts).map((name) => `text-${name}`)];

  readonly #view = new View(this, () => void this.#feed?.markSeen());
  #feed: Feed | undefined;
  /** Whose list is on show. */
  #subject = "";
  #restartQueued = false;
  #hiddenTimer: number | undefined;

  connectedCallback(): void {
    document.addEventListener("visibilitychange", this.#followVisibility);
    this.#queueRestart();
  }

  disconnectedCallback(): void {
    document.removeEventListener("visibilitychange", this.#followVisibility);
    clearTimeout(this.#hiddenTimer);
    this.#stop();
  }

  attributeChangedCallback(name: string, before: string | null, after: string | null): void {
    if (before === after) return;
    if (feedAttributes.includes(name)) this.#queueRestart();
    else this.#view.update({});
  }

  /** Lets several attributes change before anything is sent. */
  #queueRestart(): void {
    if (this.#restartQueued) return;
    this.#restartQueued = true;
    queueMicrotask(() => {
      this.#restartQueued = false;
      this.#stop();
      if (this.isConnected) this.#followVisibility();
    });
  }

  readonly #followVisibility = (): void => {
    clearTimeout(this.#hiddenTimer);
    if (document.hidden) this.#hiddenTimer = window.setTimeout(() => this.#stop(), hiddenTimeout);
    this.#feed ??= this.#start();
  };

  #start(): Feed {
    const server = this.getAttribute("server") || scriptFolder;
    const space = this.getAttribute("space") ?? "";
    const token = this.getAttribute("token") ?? "";
    // A fresh token keeps the list on show. Another member's, or none, must not.
    const subject = JSON.stringify([server, space, memberOf(token)]);
    if (subject !== this.#subject) this.#view.update({ state: "loading", snapshot: undefined });
    this.#subject = subject;

    const limit = Math.min(Math.max(Math.trunc(Number(this.getAttribute("limit"))) || 10, 1), 100);
    return new Feed(
      { server, space, token, tokenURL: this.getAttribute("token-url"), limit },
      {
        show: (change) => this.#view.update(change),
        announce: (name, detail) => this.dispatchEvent(new CustomEvent(`footprints-${name}`, { detail, bubbles: true, composed: true })),
      },
    );
  }

  #stop(): void {
    this.#feed?.stop();
    this.#feed = undefined;
  }
}

if (!customElements.get("footprints-visitors")) customElements.define("footprints-visitors", VisitorsElement);
