// Calls on the admin routes of the broker that served the page.

const tokenKey = "varve-token";
const patienceMillis = 60_000;

/** A refusal, with the broker's reason. Its status is 0 if there was no answer. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

/** The token lasts as long as the tab, and is never a cookie, so no other site can use it. */
export const credentials = {
  has: () => sessionStorage.getItem(tokenKey) !== null,
  /** @param {string} token */
  keep: (token) => sessionStorage.setItem(tokenKey, token),
  forget: () => sessionStorage.removeItem(tokenKey),
  /** @type {(reason: string) => void} */
  onRefused: () => {},
};

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

/**
 * @template [T=unknown]
 * @param {string} method
 * @param {string} path
 * @param {{query?: Query, body?: unknown, signal?: AbortSignal}} options A body that is a string goes as it is.
 * @returns {Promise<T>}
 */
export async function call(method, path, { query = {}, body, signal } = {}) {
  const url = new URL(`..${path}`, document.baseURI);
  // A redirect to the topic's owner would leave this origin.
  for (const [name, value] of Object.entries({ ...query, relay: true })) {
    if (value !== undefined) url.searchParams.set(name, String(value));
  }
  const token = sessionStorage.getItem(tokenKey);
  const timeout = AbortSignal.timeout(patienceMillis);
  let response;
  let text;
  try {
    response = await fetch(url, {
      method,
      headers: token === null ? {} : { Authorization: `Bearer ${token}` },
      body: body === undefined || typeof body === "string" ? (body ?? null) : JSON.stringify(body),
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
      cache: "no-store",
      redirect: "error",
    });
    text = await response.text();
  } catch {
    const doubt = method === "GET" ? "" : " The change may have been made all the same.";
    throw new Refusal(0, `The broker at ${url.host} ${timeout.aborted ? "has not answered in a minute" : "cannot be reached"}.${doubt}`);
  }
  const answer = response.headers.get("Content-Type")?.startsWith("application/json") ? JSON.parse(text) : undefined;
  if (response.ok) return answer;
  const reason = answer?.detail ?? answer?.reason ?? `The broker answered ${response.status}: ${text.slice(0, 200)}`;
  if (response.status === 401) credentials.onRefused(reason);
  throw new Refusal(response.status, reason);
}

/**
 * @template T
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {Query} query
 * @returns {Promise<T>}
 */
export function get(path, signal, query = {}) {
  return call("GET", path, { query, signal });
}
