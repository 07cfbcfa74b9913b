// The picture of a topic: a column for each ledger, a row for each place that keeps one, and a row for each subscription.

import { h } from "../lib/dom.js";
import { ago, bytes, count, counted } from "../lib/format.js";
import { empty, more } from "./widgets.js";

const mostCursors = 12;

/** @param {Api.Stretch} s */
function describe(s) {
  const name = s.ledgers === 1 ? `Ledger ${s.firstLedger}` : `${s.ledgers} ledgers from ${s.firstLedger} on`;
  return `${name}: ${counted(s.end - s.start, "entry")}, ${bytes(s.bytes)}, ${s.open ? "being written" : `last written ${ago(s.endMillis)}`}`;
}

/**
 * How far across the picture an entry is, from 0 to 1. The columns are equally wide, whatever they hold.
 * @param {Api.Stretch[]} stretches
 * @param {number} entry
 */
function across(stretches, entry) {
  const at = stretches.findIndex((s) => entry < s.end);
  const s = stretches[at];
  return s ? (at + Math.max(entry - s.start, 0) / (s.end - s.start)) / stretches.length : 1;
}

/**
 * @param {string} key
 * @param {import("../lib/dom.js").Child} label
 * @param {HTMLElement} track
 */
const row = (key, label, track) => h("div", { class: "stratum", key }, h("span", { class: "label" }, label), track);

/** @param {Api.Layout} layout */
export function strata({ stretches, bookies, cursors }) {
  const [first, last] = [stretches[0], stretches.at(-1)];
  if (!first || !last) return empty("No ledger", "Nothing is stored: either nothing has been published, or retention has taken it all.");

  /**
   * @param {string} name
   * @param {string} kind
   * @param {(s: Api.Stretch) => boolean} has
   */
  const place = (name, kind, has) => {
    const blocks = stretches.map((s) => h("span", has(s) ? { class: `block ${kind}${s.open ? " open" : ""}`, title: describe(s) } : { class: "block" }));
    const held = stretches.filter(has).reduce((sum, s) => sum + s.ledgers, 0);
    return row(`place ${name}`, name, h("div", { class: "track", role: "img", "aria-label": `${name} has ${counted(held, "ledger")}` }, blocks));
  };

  const slowest = cursors.toSorted((a, b) => a.mark - b.mark || a.subscription.localeCompare(b.subscription)).slice(0, mostCursors);
  const lanes = slowest.map(({ subscription, mark, next }) => {
    const ledger = stretches.find((s) => mark < s.end);
    const where = ledger
      ? `is ${counted(last.end - mark, "entry")} from the end, in ledger ${ledger.firstLedger}${ledger.ledgers > 1 ? " or a later one" : ""}`
      : "is at the end";
    const words = `${subscription} ${where}`;
    const track = h(
      "div",
      { class: "lane", role: "img", "aria-label": words, title: words, "--mark": across(stretches, mark), "--next": across(stretches, next) },
      h("span", { class: "pin" }),
    );
    return row(`cursor ${subscription}`, subscription, track);
  });

  const ids = stretches.map((s, i) => h("span", {}, i % Math.ceil(stretches.length / 12) === 0 && s.firstLedger));
  const key = (/** @type {string} */ kind, /** @type {string} */ label) => h("span", {}, h("span", { class: `swatch ${kind}` }), label);
  const total = stretches.reduce((sum, s) => sum + s.ledgers, 0);
  return h(
    "div",
    { class: "strata", key: "strata", "--columns": stretches.length },
    row("ids", "ledger", h("div", { class: "track ids" }, ids)),
    bookies.map(({ name, live }, i) => place(live ? name : `${name} (down)`, live ? "on-bookie" : "on-dead", (s) => s.bookies.includes(i))),
    place("S3", "in-object", (s) => s.offloaded),
    lanes.length > 0 && h("div", { class: "lanes" }, lanes),
    more(slowest.length, cursors.length, "varve subscription list"),
    h(
      "p",
      { class: "key" },
      h("span", { class: "quiet" }, `${counted(total, "ledger")}, oldest first, with ${count(last.end - first.start)} entries`),
      key("on-bookie", "on a bookie"),
      key("on-bookie open", "being written"),
      key("in-object", "offloaded"),
      lanes.length > 0 && [key("done", "acknowledged"), key("sent", "sent"), key("unsent", "not yet sent")],
    ),
  );
}
