/** Makes an element that pages can style through ::part. Strings become text nodes, never markup. */
export function part<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, name: string, ...children: (Node | string)[]): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  element.part.value = name;
  element.append(...children);
  return element;
}

/** Leaves unchanged text alone, since a screen reader would announce it again. */
export function setText(element: HTMLElement, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Gives the address if it is an http or https one, and otherwise "". */
export function webURL(address: unknown, base?: string): string {
  if (typeof address !== "string" || !URL.canParse(address, base)) return "";
  const url = new URL(address, base);
  return url.protocol === "https:" || url.protocol === "http:" ? url.href : "";
}
