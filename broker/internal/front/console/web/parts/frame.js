// What is around a page's content.

import { h } from "../lib/dom.js";
import { Target } from "../lib/names.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/**
 * What a page is made from. Its signal ends when it is left.
 * @typedef {{session: Api.Session, target: Target, tab: string, query: URLSearchParams, signal: AbortSignal}} Visit
 */

/**
 * @param {Api.Session} session
 * @param {Target} target
 */
export const administers = (session, target) => session.superuser || session.administers.includes(target.tenant);

/**
 * @param {string} title
 * @param {{within?: Target, badges?: Child, buttons?: Child}} options
 */
export function heading(title, { within = new Target(), badges, buttons } = {}) {
  const trail = within.parts.slice(0, -1).map((part, i) => [h("a", { href: within.at(i === 0 ? "tenant" : "namespace").href }, part), " / "]);
  return h(
    "div",
    { class: "heading" },
    h(
      "div",
      {},
      within.tenant && h("nav", { "aria-label": "Breadcrumb" }, h("a", { href: "#/tenants" }, "Tenants"), " / ", trail),
      h("div", { class: "row" }, h("h1", { tabindex: -1 }, title), badges),
    ),
    h("div", { class: "row" }, buttons),
  );
}

/**
 * @param {Visit} visit
 * @param {[tab: string, label: string, content: () => Child][]} all
 */
export function tabs({ target, tab }, all) {
  const chosen = all.find(([name]) => name === tab) ?? all[0];
  const links = all.map((each) => h("a", { href: each[0] ? `${target.href}/${each[0]}` : target.href, "aria-current": each === chosen && "page" }, each[1]));
  return [h("nav", { class: "tabs", "aria-label": "Sections" }, links), chosen?.[2]()];
}

/**
 * Keeps a page's state in its address, so that a link to it can be shared.
 * @param {Record<string, string>} state
 */
export function remember(state) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value !== "")).toString();
  history.replaceState(null, "", location.hash.replace(/\?.*/, "") + (query && `?${query}`));
}
