import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dialog } from "../parts/dialog.js";

/** @typedef {import("../lib/names.js").Target} Target */

/**
 * It forces only what the preview has shown, so the broker refuses if clients or topics have come where there were none.
 * @param {Target} target
 * @param {number} partitions
 */
export function remove(target, partitions = 0) {
  dialog({
    title: `Delete ${target.level} ${target.name}`,
    confirm: "Delete",
    danger: true,
    typed: target.parts.at(-1) ?? "",
    fields: h("p", {}, "This cannot be undone."),
    plan: () => ({
      target,
      change: { change: "delete" },
      async run({ attachedClients, strandedMessages, deletedTopics, deletedNamespaces }) {
        const within = { cluster: 0, tenant: deletedNamespaces, namespace: deletedTopics, topic: attachedClients + strandedMessages }[target.level];
        await call("DELETE", target.route + (partitions > 0 ? "/partitions" : ""), { query: { force: within > 0 } });
        location.hash = target.level === "tenant" ? "#/tenants" : target.at(target.topic ? "namespace" : "tenant").href;
        const again = target.topic && attachedClients > 0 ? " A client that comes back may create it anew." : "";
        return { words: `Deleted ${target.level} ${target.name}.${again}` };
      },
    }),
  });
}

/**
 * @param {Target} topic
 * @param {string} subscription
 */
export function removeSubscription(topic, subscription) {
  dialog({
    title: `Delete subscription ${subscription}`,
    confirm: "Delete",
    danger: true,
    fields: h("p", {}, "Its place and its settings go for good. A consumer that comes back creates it anew."),
    plan: () => ({
      target: topic,
      change: { change: "delete", subscription },
      async run({ attachedClients }) {
        await call("DELETE", topic.subscriptionRoute(subscription), { query: { force: attachedClients > 0 } });
        return { words: `Deleted subscription ${subscription}.` };
      },
    }),
  });
}
