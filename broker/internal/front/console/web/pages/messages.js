// A topic's messages: its live tail, or those that a search finds.

import { get, Refusal } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { bytes, counted, parseTime, time } from "../lib/format.js";
import { poll, reasonOf, refresh } from "../lib/live.js";
import { field, input } from "../parts/dialog.js";
import { remember } from "../parts/frame.js";
import { message, messageHeads } from "../parts/message.js";
import { badge, bar, button, empty, failure, notice } from "../parts/widgets.js";

const pageMessages = 50;
const mostShown = 500;

/** @typedef {{route: string, signal: AbortSignal, status: HTMLElement, list: HTMLElement, below: HTMLElement}} View */

/**
 * The newest come first. Opening one pauses it, so that it stays where it is.
 * @param {View} view
 */
function tail({ route, signal, status, list, below }) {
  let [paused, next] = [false, ""];
  /** @param {boolean} now */
  function pause(now) {
    paused = now;
    show(
      status,
      badge(paused ? "plain" : "good", paused ? "Paused" : "Live"),
      h("span", { class: "quiet" }, "Newest first."),
      button(paused ? "Resume" : "Pause", () => pause(!paused), { key: "pause" }),
    );
  }
  pause(false);
  poll(signal, 1000, async () => {
    try {
      if (paused) return;
      /** @type {Api.Tail} */
      const fresh = await get(`${route}/tail`, signal, { next, limit: pageMessages });
      if (signal.aborted || paused) return;
      if (fresh.skips && next) list.prepend(h("p", { class: "gap" }, "More came here than can be shown. A search by time finds them."));
      list.prepend(...fresh.found.reverse().map((m) => message(m, () => pause(true))));
      while (list.childElementCount > mostShown) list.lastElementChild?.remove();
      next = fresh.next;
      show(below, !list.hasChildNodes() && empty("Waiting for a message", "Nothing is stored. Whatever is published appears here."));
    } catch (error) {
      if (!signal.aborted) show(below, failure(reasonOf(error), error instanceof Refusal ? error.status : 0, refresh));
    }
  });
}

/**
 * It goes on until it has a page of messages, and can then be asked for more.
 * @param {View} view
 * @param {import("../lib/api.js").Query} wanted
 */
function search({ route, signal, status, list, below }, wanted) {
  /** @type {string | undefined} */
  let next = "";
  let [found, sealed, stopped] = [0, 0, false];
  const from = typeof wanted.since === "number" ? ` from ${time(wanted.since)} on` : "";
  async function proceed() {
    stopped = false;
    show(
      status,
      badge("warn", "Searching"),
      button("Stop", () => (stopped = true)),
    );
    show(below);
    try {
      for (let room = pageMessages; next !== undefined && room > 0 && !stopped; ) {
        /** @type {Api.Page} */
        const page = await get(`${route}/find`, signal, { ...wanted, next, limit: room, decode: true });
        if (signal.aborted) return;
        const messages = page.found ?? [];
        list.append(...messages.map((m) => message(m)));
        [next, found, room, sealed] = [page.next, found + messages.length, room - messages.length, sealed + (page.sealedBatches ?? 0)];
        const share = (page.partition + page.scannedBytes / Math.max(page.scannedBytes + page.leftBytes, 1)) / page.partitions;
        show(
          status,
          badge("warn", "Searching"),
          bar(share, "good"),
          h("span", { class: "quiet" }, `${bytes(page.leftBytes)} to go`),
          button("Stop", () => (stopped = true)),
        );
      }
      show(
        below,
        sealed > 0 && notice("warn", `${counted(sealed, "entry")} could not be searched, being encrypted.`),
        next === undefined
          ? found === 0 && empty("No message matches", "Only what is still stored can be found.")
          : h("div", { class: "pager" }, button("Find more", proceed)),
      );
    } catch (error) {
      if (!signal.aborted) show(below, failure(reasonOf(error), error instanceof Refusal ? error.status : 0, proceed));
    }
    if (!signal.aborted)
      show(status, h("span", { class: "quiet" }, `${counted(found, "message")}${from}${next === undefined ? "" : " so far"}, oldest first in each partition.`));
  }
  proceed();
}

/** @param {import("../parts/frame.js").Visit} visit */
export function messages({ target, query, signal }) {
  const box = (/** @type {string} */ name, /** @type {string} */ placeholder) => input(name, { value: query.get(name) ?? "", placeholder });
  const boxes = {
    since: box("since", "15m, or 2026-01-31 09:00"),
    until: box("until", "now"),
    key: box("key", "any"),
    property: box("property", "name=value"),
  };
  const view = { route: target.route, status: h("div", { class: "row status" }), list: h("div", { class: "messages" }), below: h("div", { class: "stack" }) };
  let shown = new AbortController();

  function start() {
    const { since, until, key, property } = boxes;
    const text = { since: since.value.trim(), until: until.value.trim(), key: key.value, property: property.value };
    shown.abort();
    shown = new AbortController();
    remember(text);
    view.list.replaceChildren();
    show(view.status);
    show(view.below, h("div", { class: "loading", key: "loading" }));
    const own = { ...view, signal: AbortSignal.any([signal, shown.signal]) };
    try {
      if (Object.values(text).join("") === "") return tail(own);
      const at = (/** @type {string} */ written) => (written ? parseTime(written) : undefined);
      // The broker unescapes a property's name.
      search(own, {
        since: at(text.since),
        until: at(text.until),
        key: text.key || undefined,
        property: text.property.replace(/^[^=]*/, encodeURIComponent) || undefined,
      });
    } catch (error) {
      show(view.below, h("div", { role: "alert" }, notice("bad", reasonOf(error))));
    }
  }

  function showTail() {
    for (const each of Object.values(boxes)) each.value = "";
    start();
  }

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    start();
  }

  start();
  const fields = [field("From", boxes.since), field("Until", boxes.until), field("Key", boxes.key), field("Property", boxes.property)];
  const form = h(
    "form",
    { class: "finder", "aria-label": "Find messages", onsubmit },
    fields,
    h("button", { type: "submit", class: "primary" }, "Find"),
    button("Live tail", showTail),
  );
  return h("section", { class: "card" }, form, view.status, messageHeads(), view.list, view.below);
}
