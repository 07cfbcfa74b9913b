// A topic's subscriptions: how far behind each is, why, and what can be done about it.

import { redrive, rewind, skip } from "../actions/move.js";
import { removeSubscription } from "../actions/remove.js";
import { diagnose } from "../lib/diagnosis.js";
import { h } from "../lib/dom.js";
import { ago, count, counted, duration, rate } from "../lib/format.js";
import { Target } from "../lib/names.js";
import { badge, button, empty, figure, more, prose, table, topicLink } from "../parts/widgets.js";

const mostSubscriptions = 100;
const mostConsumers = 50;

/** @type {Parameters<typeof table<Api.Client>>[0]} */
export const clientColumns = [
  { title: "From", cell: (c) => [h("span", { class: "name" }, c.address), c.appId && h("small", {}, `as ${c.appId}`)] },
  { title: "Client", cell: (c) => h("span", { class: "quiet" }, c.clientVersion) },
  { title: "Connected", kind: "figure", cell: (c) => ago(Date.parse(c.connectedSince)) },
];

/** @param {Api.Subscription} s */
function consumers({ consumers, activeConsumerName, type }) {
  const name = (/** @type {Api.Consumer} */ c) => [
    h("span", { class: "name" }, c.consumerName),
    type === "Failover" && c.consumerName === activeConsumerName && badge("good", "active"),
  ];
  const list = table(
    [
      { title: "Name", kind: "wide", cell: (c) => h("div", { class: "row" }, name(c)) },
      { title: "Delivered", kind: "figure", cell: (c) => figure(c.msgRateOut, rate) },
      { title: "Unacknowledged", kind: "figure", cell: (c) => figure(c.unackedMessages, count) },
      { title: "Permits", kind: "figure", cell: (c) => count(c.availablePermits) },
      ...clientColumns,
    ],
    consumers.slice(0, mostConsumers),
    (_, i) => String(i),
  );
  return [list, more(mostConsumers, consumers.length, "varve topic stats")];
}

/**
 * A target with no tenant is in the default namespace.
 * @param {string | undefined} name
 */
const topicNamed = (name) => name && Target.parse(name.includes("/") ? name : `public/default/${name}`);

/**
 * @param {import("../parts/frame.js").Visit} visit
 * @param {Api.Stats} stats
 * @param {number} partitions
 */
export function subscriptions({ target, query }, stats, partitions) {
  const wanted = query.get("subscription");
  const all = Object.entries(stats.subscriptions);
  if (all.length === 0) return empty("No subscription", "Without one, only retention keeps this topic's messages.");
  // The worst are chosen, and then shown in an order that does not change under the pointer.
  const shown = all
    .sort(([a, s], [b, t]) => Number(b === wanted) - Number(a === wanted) || t.msgBacklogInMessages - s.msgBacklogInMessages)
    .slice(0, mostSubscriptions)
    .sort(([a], [b]) => Number(b === wanted) - Number(a === wanted) || a.localeCompare(b));

  const items = shown.map(([name, s]) => {
    const { tone, label, words } = diagnose({
      backlogMessages: s.msgBacklogInMessages,
      backlogAgeMillis: s.backlogAgeMillis,
      consumers: s.consumers.length,
      msgRateIn: stats.msgRateIn,
      msgRateOut: s.msgRateOut,
      lastAckedTimestamp: s.lastAckedTimestamp,
      reason: s.stalledReason ?? "",
      waitsFor: s.waitsFor ?? "",
    });
    const deadLetters = topicNamed(s.subscriptionProperties["varve.dead-letter"]);
    const act = (/** @type {string} */ verb, /** @type {() => void} */ run) => button(verb, run, { "aria-label": `${verb} ${name}` });
    const buttons = s.isDurable && [
      deadLetters && act("Redrive", () => redrive(target, name, deadLetters)),
      act("Rewind", () => rewind(target, name, partitions)),
      act("Skip", () => skip(target, name, partitions)),
      act("Delete", () => removeSubscription(target, name)),
    ];
    const fact = (/** @type {string} */ title, /** @type {import("../lib/dom.js").Child} */ value) => h("div", {}, h("dt", {}, title), h("dd", {}, value));
    const settings = Object.entries(s.subscriptionProperties);
    const kind = [s.type, !s.isDurable && "reader", s.isReplicated && "replicated"].filter(Boolean).join(", ");
    return h(
      "article",
      { class: name === wanted ? "subscription wanted" : "subscription", key: name, "aria-label": name },
      h("div", { class: "row" }, h("h3", { class: "name" }, name), badge(tone, label), h("span", { class: "quiet" }, kind)),
      h(
        "dl",
        {},
        fact("Backlog", figure(s.msgBacklogInMessages, count)),
        fact("Oldest", figure(s.msgBacklogInMessages && s.backlogAgeMillis, duration)),
        fact("Delivered", figure(s.msgRateOut, rate)),
        fact("Unacknowledged", figure(s.unackedMessages, count)),
      ),
      h("div", { class: "row buttons" }, buttons),
      words && h("p", { class: `why ${tone}`, key: "why" }, prose(words)),
      (s.consumers.length > 0 || settings.length > 0) &&
        h(
          "details",
          { open: name === wanted },
          h("summary", {}, counted(s.consumers.length, "consumer"), settings.length > 0 && " and its settings"),
          s.consumers.length > 0 && consumers(s),
          settings.length > 0 &&
            h(
              "dl",
              { class: "facts" },
              settings.map(([key, value]) => [h("dt", {}, key), h("dd", {}, key === "varve.dead-letter" && deadLetters ? topicLink(deadLetters) : value)]),
            ),
        ),
    );
  });
  return [items, more(mostSubscriptions, all.length, "varve subscription list")];
}
