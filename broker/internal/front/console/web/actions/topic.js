// Publishing to a topic, and offloading it.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { parseDuration } from "../lib/format.js";
import { fromHex, toBase64 } from "../lib/payload.js";
import { dialog, field, input } from "../parts/dialog.js";
import { idOf } from "../parts/message.js";

/** @typedef {import("../lib/names.js").Target} Target */

/** @param {string} text */
function parseProperties(text) {
  const lines = text.split(/\r?\n/).filter((line) => line.trim() !== "");
  return Object.fromEntries(
    lines.map((line) => {
      const at = line.indexOf("=");
      if (at < 1) throw new Error(`A property is written name=value, and “${line}” is not.`);
      return [line.slice(0, at), line.slice(at + 1)];
    }),
  );
}

/** @param {Target} topic */
export function publish(topic) {
  dialog({
    title: `Publish to ${topic.topic}`,
    confirm: "Publish",
    fields: [
      field(
        "Payload",
        h("textarea", { name: "payload", rows: 5, spellcheck: "false", autofocus: true }),
        "The topic's consumers get it like any other. It must fit the topic's schema.",
      ),
      h("label", {}, h("input", { type: "checkbox", name: "hex" }), "The payload is written in hex"),
      h("div", { class: "pair" }, field("Key", input("key")), field("Delay", input("delay", { placeholder: "none, or as in 30s" }))),
      field("Properties", h("textarea", { name: "properties", rows: 2, spellcheck: "false" }), "One name=value on each line."),
    ],
    async run(value) {
      const delayMillis = value("delay").trim() === "" ? 0 : parseDuration(value("delay"));
      if (delayMillis === undefined) throw new Error("A delay is written as in 30s or 1h 30m.");
      const payload = toBase64(value("hex") ? fromHex(value("payload")) : new TextEncoder().encode(value("payload")));
      /** @type {Api.MessageId} */
      const id = await call("POST", `${topic.route}/messages`, {
        body: { payload, key: value("key"), properties: parseProperties(value("properties")), delayMillis },
      });
      return { words: `Published message ${idOf(id)}.` };
    },
  });
}

/**
 * @param {Target} topic
 * @param {number} partitions
 */
export function offload(topic, partitions) {
  dialog({
    title: `Offload ${topic.topic}`,
    confirm: "Offload",
    fields: h(
      "p",
      {},
      "Every ledger that it has now is copied to the offload store. The bookies drop theirs later, as its policy says. Nothing is lost, but old messages are slower to read.",
    ),
    async run(_, progress, signal) {
      const all = partitions === 0 ? [topic] : Array.from({ length: partitions }, (_, i) => topic.partition(i));
      for (const [i, each] of all.entries()) {
        if (signal.aborted) return { words: `Offloading has begun for ${i} of ${all.length} partitions.` };
        if (partitions > 0) progress(`Asking partition ${i} of ${partitions}…`);
        await call("PUT", `${each.route}/offload`, { body: { ledgerId: Number.MAX_SAFE_INTEGER, entryId: 0 } });
      }
      return { words: "Offloading has begun. The picture of the ledgers shows how far it is." };
    },
  });
}
