// The widget reads a token's claims only to choose what to ask for. The server checks them.

function claimsOf(token: string): { sub?: unknown; scope?: unknown } {
  try {
    const payload = (token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/");
    return { ...(JSON.parse(atob(payload)) as object) };
  } catch {
    return {};
  }
}

export const memberOf = (token: string): unknown => claimsOf(token).sub;

/** Without a token, as on a server that has no keys, reading is worth a try. */
export function scopesOf(token: string): string[] {
  const { scope } = claimsOf(token);
  return typeof scope === "string" ? scope.split(" ") : ["read"];
}

/** Asks the site, with its cookies, for a token in plain text. It gives "" if the member is no longer signed in. */
export async function fetchToken(url: string): Promise<string> {
  const response = await fetch(url, { cache: "no-store", redirect: "manual", signal: AbortSignal.timeout(15_000) });
  if (response.status >= 500 || response.status === 429) throw new Error(`token-url answered ${response.status}`);
  return response.ok ? (await response.text()).trim() : "";
}
