import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { live } from "../lib/live.js";
import { input } from "./dialog.js";
import { remember } from "./frame.js";
import { button, empty } from "./widgets.js";

const pageRows = 50;

/**
 * A list that the broker searches and pages.
 * @template {{total: number}} Page
 * @param {import("./frame.js").Visit} visit
 * @param {{noun: string, load: (query: import("../lib/api.js").Query, signal: AbortSignal) => Promise<Page>,
 *   render: (page: Page) => import("../lib/dom.js").Child, none: import("../lib/dom.js").Child}} options
 */
export function listing({ target, query, signal }, { noun, load, render, none }) {
  const search = input("search", { type: "search", value: query.get("search") ?? "", placeholder: `Search ${noun}`, "aria-label": `Search ${noun}`, oninput });
  const results = h("div", { class: "stack" });
  let shown = new AbortController();
  let typing = 0;

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || turnTo(0), 150);
  }

  /** @param {number} page */
  function turnTo(page) {
    const [text, offset] = [search.value.trim(), page * pageRows];
    shown.abort();
    shown = new AbortController();
    const own = AbortSignal.any([signal, shown.signal]);
    remember({ search: text, page: page > 0 ? String(page + 1) : "" });
    // The buttons stay focusable at either end, so that paging by keyboard keeps its place.
    const turn = (/** @type {string} */ label, /** @type {number} */ to, /** @type {boolean} */ can) =>
      button(label, () => can && turnTo(to), { "aria-disabled": String(!can) });
    live(own, {
      into: results,
      every: 3000,
      load: () => load({ in: target.name, search: text, offset, limit: pageRows }, own),
      render(found) {
        if (found.total === 0) return text ? empty(`No ${noun} match`, `None that you may see has “${text}” in its name.`) : empty(`No ${noun} yet`, none);
        if (offset >= found.total)
          return empty(
            "This page is past the end",
            button("Go to the first", () => turnTo(0)),
          );
        const range = `${count(offset + 1)}–${count(Math.min(offset + pageRows, found.total))} of ${count(found.total)}`;
        const turns = found.total > pageRows && [turn("Previous", page - 1, page > 0), turn("Next", page + 1, offset + pageRows < found.total)];
        return [render(found), h("nav", { class: "pager", "aria-label": "Pages" }, h("span", { role: "status" }, range), turns)];
      },
    });
  }

  turnTo(Math.max(Math.trunc(Number(query.get("page"))) - 1, 0) || 0);
  return h("section", { class: "card" }, h("header", {}, search), results);
}
