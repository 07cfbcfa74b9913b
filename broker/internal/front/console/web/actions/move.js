// Moving a subscription back or on, and returning its dead letters to it.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, parseTime, time, timeHint } from "../lib/format.js";
import { Target } from "../lib/names.js";
import { choice, dialog, field, input } from "../parts/dialog.js";

/**
 * Undoing is a reset of each partition to where it was.
 * @param {string} words
 * @param {Api.Effect} effect
 * @param {number} partitions
 * @returns {import("../parts/dialog.js").Outcome}
 */
function undoable(words, effect, partitions) {
  const places = effect.topics.flatMap(({ topic, subscriptions }) => (subscriptions ?? []).map((s) => ({ ...s, topic: Target.parse(topic) })));
  const repeats = places.reduce((sum, { ackedBeyond }) => sum + ackedBeyond, 0);
  const warning = [
    "The subscription goes back to where it was when you were asked, and gets again all that it has acknowledged since.",
    repeats > 0 && `It also gets again ${counted(repeats, "message")} that it had acknowledged out of order.`,
    effect.deletedBytes > 0 && "What retention has removed by now does not come back.",
  ];
  async function run() {
    for (const { topic, subscription, place } of places) {
      const [ledgerId, entryId] = place.split(":").map(Number);
      await call("POST", `${topic.subscriptionRoute(subscription)}/resetcursor`, { body: { ledgerId, entryId } });
    }
  }
  return { words, undo: places.length >= partitions && effect.deletedTopics === 0 ? { warning: warning.filter(Boolean).join(" "), run } : undefined };
}

/**
 * @param {Target} topic
 * @param {string} subscription
 * @param {number} partitions
 */
export function rewind(topic, subscription, partitions) {
  dialog({
    title: `Rewind ${subscription}`,
    confirm: "Rewind",
    fields: choice("to", "Deliver again from", [
      ["time", "A time", field("Time", input("time", { value: "15m" }), timeHint)],
      ["earliest", "The oldest message that is stored"],
    ]),
    plan(value) {
      const millis = value("to") === "time" ? parseTime(value("time")) : 0;
      return {
        target: topic,
        change: { change: "reset", subscription, time: millis },
        async run(effect) {
          await call("POST", `${topic.subscriptionRoute(subscription)}/resetcursor/${millis}`);
          return undoable(`Moved ${subscription} to ${millis > 0 ? time(millis) : "the oldest message"}.`, effect, partitions);
        },
      };
    },
  });
}

/**
 * @param {Target} topic
 * @param {string} subscription
 * @param {number} partitions
 */
export function skip(topic, subscription, partitions) {
  /** @type {Parameters<typeof choice>[2]} */
  const options = [
    ["older", "What is older than a time", field("Time", input("time", { value: "1h" }), timeHint)],
    ["all", "The whole backlog, with all that comes until you confirm"],
  ];
  if (partitions === 0)
    options.unshift(["next", "The next entries", field("Entries", input("entries", { type: "number", min: 1, value: 1 }), "A batch is one entry.")]);

  /** @param {import("../parts/dialog.js").Values} value */
  function chosen(value) {
    if (value("what") === "all") return { change: { change: "skip" }, action: "skip_all" };
    if (value("what") === "next") {
      const entries = Number(value("entries"));
      if (!Number.isSafeInteger(entries) || entries < 1) throw new Error("The number of entries is a whole one, from 1 on.");
      return { change: { change: "skip", entries }, action: `skip/${entries}` };
    }
    const millis = parseTime(value("time"));
    return { change: { change: "expire", time: millis }, action: `expireBefore/${millis}` };
  }

  dialog({
    title: `Skip messages of ${subscription}`,
    confirm: "Skip",
    fields: choice("what", "Acknowledge without delivering", options),
    plan(value) {
      const { change, action } = chosen(value);
      return {
        target: topic,
        change: { ...change, subscription },
        async run(effect) {
          await call("POST", `${topic.subscriptionRoute(subscription)}/${action}`);
          return undoable(`Skipped messages of ${subscription}.`, effect, partitions);
        },
      };
    },
  });
}

/**
 * @param {Target} topic
 * @param {string} subscription
 * @param {Target} deadLetters
 */
export function redrive(topic, subscription, deadLetters) {
  dialog({
    title: `Redrive ${subscription}`,
    confirm: "Redrive",
    fields: [
      h("p", {}, `Its dead letters leave the backlog of ${deadLetters.name}, and are delivered to it again. No other subscription gets them.`),
      field("At most", input("limit", { type: "number", min: 1, placeholder: "all" })),
    ],
    async run(value, progress, signal) {
      const limit = Number(value("limit")) || Infinity;
      let returned = 0;
      for (let next = /** @type {string | undefined} */ (""); next !== undefined && returned < limit && !signal.aborted; ) {
        /** @type {Api.Page} */
        const page = await call("POST", `${topic.subscriptionRoute(subscription)}/redrive`, {
          query: { next, limit: limit < Infinity ? limit - returned : undefined },
        });
        [returned, next] = [returned + (page.returned ?? 0), page.next];
        progress(`Returned ${counted(returned, "dead letter")} so far…`);
      }
      return { words: `Returned ${counted(returned, "dead letter")} to ${subscription}.` };
    },
  });
}
