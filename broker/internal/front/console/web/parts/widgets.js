// The small things that every page is made of.

import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

/**
 * @param {Tone} tone
 * @param {string} label
 */
export const badge = (tone, label) => h("span", { class: `badge ${tone}` }, label);

/**
 * The broker puts commands between backticks.
 * @param {string} text
 */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const notice = (tone, text) => h("p", { class: `notice ${tone}`, key: "notice" }, prose(sentence(text)));

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {import("../lib/dom.js").Attributes} more
 */
export const button = (label, onclick, more = {}) => h("button", { type: "button", key: label, onclick, ...more }, label);

/**
 * @param {string} title
 * @param {Child} content
 * @param {Child} aside
 */
export function card(title, content, aside = null) {
  return h("section", { class: "card", "aria-label": title, key: title }, h("header", {}, h("h2", {}, title), aside), content);
}

/**
 * @param {string} title
 * @param {Child[]} more
 */
export const empty = (title, ...more) => h("div", { class: "empty", key: "empty" }, h("strong", {}, title), h("p", {}, more));

/**
 * @param {string} reason
 * @param {number} status
 * @param {() => void} retry
 */
export function failure(reason, status, retry) {
  const title = { 403: "You may not see this", 404: "This does not exist" }[status] ?? "This cannot be shown";
  return h(
    "div",
    { class: "empty failed", role: "alert", key: "failure" },
    h("strong", {}, title),
    h("p", {}, prose(sentence(reason))),
    button("Try again", retry),
  );
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} detail
 */
export const tile = (label, value, detail) => h("div", { class: "tile" }, h("dt", {}, label), h("dd", {}, h("strong", {}, value), h("small", {}, detail)));

/**
 * @param {number} share From 0 to 1.
 * @param {Tone} tone
 */
export const bar = (share, tone) => h("span", { class: `bar ${tone}`, "--share": Math.min(Math.max(share, 0), 1), "aria-hidden": "true" });

/**
 * @template Row
 * @param {{title: string, cell: (row: Row) => Child, kind?: "figure" | "wide" | "buttons"}[]} columns
 * @param {Row[]} rows
 * @param {(row: Row, index: number) => string} keyOf
 */
export function table(columns, rows, keyOf) {
  const heads = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, kind === "buttons" ? h("span", { class: "unseen" }, title) : title));
  const body = rows.map((row, i) =>
    h(
      "tr",
      { key: keyOf(row, i) },
      columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row))),
    ),
  );
  const whole = h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body));
  // The keyboard must be able to scroll it.
  return h("div", { class: "scroll", key: "table", tabindex: !whole.querySelector("a, button") && 0 }, whole);
}

/**
 * @param {import("../lib/names.js").Target} topic
 * @param {string} query
 */
export function topicLink(topic, query = "") {
  return h("a", { href: topic.href + query, class: "name" }, h("span", { class: "quiet" }, `${topic.tenant}/${topic.namespace}/`), topic.topic);
}

/**
 * A figure that draws no eye when it is nothing.
 * @param {number} n
 * @param {(n: number) => string} format
 */
export const figure = (n, format) => (n > 0 ? format(n) : h("span", { class: "quiet" }, "–"));

/**
 * For a list that has no bound of its own.
 * @param {number} shown
 * @param {number} total
 * @param {string} command
 */
export const more = (shown, total, command) =>
  total > shown && h("p", { class: "footnote" }, `${shown} of ${total} are shown. `, h("code", {}, command), " lists all.");
