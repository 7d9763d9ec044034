import { invalid } from "./errors.js";
import { idText } from "./request.js";
import type { Id } from "./types.js";

export type TokenScope = "badge" | "read" | "manage" | "record";

export interface Claims {
  member: Id;
  scopes: readonly TokenScope[];
  /** In seconds, up to 24 hours. The default is one hour. */
  lifetime?: number;
}

const utf8 = (text: string) => new TextEncoder().encode(text);

function base64url(bytes: Uint8Array): string {
  return btoa(String.fromCharCode(...bytes)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** Signs a browser token with the server's --token-secret. It belongs in a backend: whoever has the secret can be any member. */
export async function signToken(secret: string, { member, scopes, lifetime = 3600 }: Claims): Promise<string> {
  const keyBytes = utf8(secret.trim());
  if (keyBytes.length < 32) throw invalid("the token secret must have at least 32 bytes");
  if (!(lifetime > 0 && lifetime <= 86_400)) throw invalid("a token's lifetime must be above 0 and at most 86400 seconds");
  const claims = { sub: idText("member", member), scope: scopes.join(" "), exp: Math.floor(Date.now() / 1000 + lifetime) };
  const signed = [{ alg: "HS256", typ: "JWT" }, claims].map((part) => base64url(utf8(JSON.stringify(part)))).join(".");
  const key = await crypto.subtle.importKey("raw", keyBytes, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return `${signed}.${base64url(new Uint8Array(await crypto.subtle.sign("HMAC", key, utf8(signed))))}`;
}
