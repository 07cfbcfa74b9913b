// Keeping a part of a page up to date, and what it shows while it cannot be.

import { failure, notice } from "../parts/widgets.js";
import { Refusal } from "./api.js";
import { h, show } from "./dom.js";
import { clock } from "./format.js";

const changes = new EventTarget();

/** Has everything on the page look again now. */
export const refresh = () => changes.dispatchEvent(new Event("change"));

document.addEventListener("visibilitychange", () => document.hidden || refresh());

/**
 * Runs work again and again until the page is left: never in a hidden tab, and never for more than a fifth of the time.
 * @param {AbortSignal} signal
 * @param {number} everyMillis
 * @param {() => Promise<void>} work It must not fail.
 */
export async function poll(signal, everyMillis, work) {
  let again = false;
  let wake = () => {};
  const soon = () => {
    again = true;
    wake();
  };
  changes.addEventListener("change", soon, { signal });
  signal.addEventListener("abort", soon);
  for (let first = true; !signal.aborted; first = false) {
    const began = performance.now();
    again = false;
    if (first || !document.hidden) await work();
    if (again) continue;
    await new Promise((resolve) => {
      wake = () => resolve(undefined);
      setTimeout(wake, Math.max(everyMillis, Math.min(4 * (performance.now() - began), 30_000)));
    });
  }
}

/**
 * An element that shows what load gives. If a later load fails, it keeps the last and says so.
 * @template T
 * @param {AbortSignal} signal
 * @param {{every: number, load: () => Promise<T>, render: (data: T) => import("./dom.js").Child, into?: HTMLElement}} part
 */
export function live(signal, { every, load, render, into = h("div", { class: "stack" }) }) {
  into.setAttribute("aria-busy", "true");
  if (!into.hasChildNodes()) into.append(h("div", { class: "loading", role: "status", key: "loading" }, h("span", { class: "unseen" }, "Loading")));
  /** @type {{data: T, at: number} | undefined} */
  let last;
  poll(signal, every, async () => {
    try {
      const data = await load();
      if (signal.aborted) return;
      show(into, render(data));
      last = { data, at: Date.now() };
    } catch (error) {
      if (signal.aborted) return;
      const final = error instanceof Refusal && (error.status === 403 || error.status === 404);
      if (last && !final) show(into, notice("warn", `This is as of ${clock(last.at)}. ${reasonOf(error)}`), render(last.data));
      else show(into, failure(reasonOf(error), error instanceof Refusal ? error.status : 0, refresh));
    }
    into.removeAttribute("aria-busy");
  });
  return into;
}

/** @param {unknown} error */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));
