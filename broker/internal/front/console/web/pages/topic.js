import { createSubscription } from "../actions/create.js";
import { remove } from "../actions/remove.js";
import { offload, publish } from "../actions/topic.js";
import { get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { ago, bytes, count, counted, duration, rate, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { Target } from "../lib/names.js";
import { field, input } from "../parts/dialog.js";
import { administers, heading, tabs } from "../parts/frame.js";
import { strata } from "../parts/strata.js";
import { badge, button, card, empty, figure, more, notice, table, tile } from "../parts/widgets.js";
import { messages } from "./messages.js";
import { policies } from "./policies.js";
import { clientColumns, subscriptions } from "./subscriptions.js";

/** @typedef {import("../parts/frame.js").Visit} Visit */

const mostRows = 50;
/** Above this, the answer with each partition's own figures is too large to poll. */
const mostPartitionsApart = 256;

/** @param {Api.Stats} s */
function summary(s) {
  const backlog = Math.max(0, ...Object.values(s.subscriptions).map((each) => each.msgBacklogInMessages));
  return [
    s.overQuotaReason && notice("bad", `Producers are stopped: ${s.overQuotaReason}`),
    s.offloadProblem && notice("warn", `Offloading fails: ${s.offloadProblem}`),
    s.compactionProblem && notice("warn", `Compaction fails: ${s.compactionProblem}`),
    s.terminated && notice("plain", "This topic is terminated, and takes no more messages."),
    h(
      "dl",
      { class: "tiles" },
      tile(
        "Published",
        rate(s.msgRateIn),
        s.msgRateIn > 0 || !s.lastPublishTimestamp ? `${bytes(s.msgThroughputIn)}/s` : `last ${ago(s.lastPublishTimestamp)}`,
      ),
      tile("Delivered", rate(s.msgRateOut), `${bytes(s.msgThroughputOut)}/s`),
      tile("Largest backlog", count(backlog), bytes(s.backlogSize)),
      tile("Stored", bytes(s.storageSize), s.offloadedStorageSize > 0 ? `${bytes(s.offloadedStorageSize)} of it in S3` : "none of it in S3"),
    ),
  ];
}

/** @param {Api.Stats} s */
function producers({ publishers }) {
  if (publishers.length === 0) return empty("No producer is attached", "One is listed here for as long as it stays connected.");
  const list = table(
    [
      {
        title: "Name",
        kind: "wide",
        cell: (p) => h("div", { class: "row" }, h("span", { class: "name" }, p.producerName), p.accessMode !== "Shared" && badge("plain", p.accessMode)),
      },
      { title: "Published", kind: "figure", cell: (p) => figure(p.msgRateIn, rate) },
      ...clientColumns,
    ],
    publishers.slice(0, mostRows),
    (_, i) => String(i),
  );
  return [list, more(mostRows, publishers.length, "varve topic stats")];
}

/** @param {Api.Stats} s */
function replication({ replication }) {
  const links = Object.entries(replication);
  const list = table(
    [
      { title: "Cluster", cell: ([name]) => h("span", { class: "name" }, name) },
      {
        title: "State",
        kind: "wide",
        cell: ([, l]) => (l.stalledReason ? [badge("bad", "stalled"), " ", sentence(l.stalledReason)] : badge("good", "flowing")),
      },
      { title: "Sent", kind: "figure", cell: ([, l]) => figure(l.msgRateOut, rate) },
      { title: "To send", kind: "figure", cell: ([, l]) => figure(l.replicationBacklogInMessages, count) },
      { title: "Oldest", kind: "figure", cell: ([, l]) => figure(l.replicationDelayInMillis, duration) },
    ],
    links,
    ([name]) => name,
  );
  return links.length > 0 && card("Geo links", list);
}

/** @param {Api.Stats} s */
function partitionList({ partitions = {} }) {
  const all = Object.entries(partitions).sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const list = table(
    [
      { title: "Name", kind: "wide", cell: ([name]) => h("a", { class: "name", href: Target.parse(name).href }, Target.parse(name).topic) },
      { title: "Published", kind: "figure", cell: ([, p]) => figure(p.msgRateIn, rate) },
      { title: "Delivered", kind: "figure", cell: ([, p]) => figure(p.msgRateOut, rate) },
      { title: "Backlog", kind: "figure", cell: ([, p]) => figure(p.backlogSize, bytes) },
      { title: "Stored", kind: "figure", cell: ([, p]) => figure(p.storageSize, bytes) },
    ],
    all,
    ([name]) => name,
  );
  return all.length > 0 && card("Partitions", list);
}

/**
 * @param {Visit} visit
 * @param {number} partitions
 */
function ledgers({ target, signal }, partitions) {
  const picture = h("div", { class: "stack" });
  const index = input("partition", { type: "number", min: 0, max: partitions - 1, value: 0, required: true, oninput: draw });
  let shown = new AbortController();
  function draw() {
    if (partitions > 0 && !index.validity.valid) return;
    shown.abort();
    shown = new AbortController();
    const [own, topic] = [AbortSignal.any([signal, shown.signal]), partitions > 0 ? target.partition(Number(index.value)) : target];
    live(own, { into: picture, every: 2000, load: () => get(`${topic.route}/layout`, own), render: strata });
  }
  draw();
  return card("Ledgers", picture, partitions > 0 && h("div", { class: "inline" }, field("Partition", index)));
}

/**
 * @param {Visit} visit
 * @param {number} partitions
 */
function overview(visit, partitions) {
  const { target, signal } = visit;
  const below = h("div", { class: "stack" });
  const above = live(signal, {
    every: 2000,
    /** @returns {Promise<Api.Stats>} */
    load: () => get(`${target.route}/${partitions > 0 ? "partitioned-stats" : "stats"}`, signal, { perPartition: partitions <= mostPartitionsApart }),
    render(stats) {
      show(below, partitionList(stats), card("Producers", producers(stats)), replication(stats));
      return [
        summary(stats),
        card("Subscriptions", subscriptions(visit, stats, partitions), target.isStored && button("Create a subscription", () => createSubscription(target))),
      ];
    },
  });
  return [above, target.isStored && ledgers(visit, partitions), below];
}

/** @param {Visit} visit */
export async function topicPage(visit) {
  const { session, target, signal } = visit;
  /** @type {{partitions: number}} */
  const { partitions } = await get(`${target.route}/partitions`, signal);
  const [, parent] = /^(.*)-partition-\d+$/s.exec(target.topic) ?? [];
  const badges = [
    partitions > 0 && badge("plain", counted(partitions, "partition")),
    !target.isStored && badge("plain", "non-persistent"),
    parent && h("a", { href: new Target(target.tenant, target.namespace, parent, target.domain).href }, "See all partitions"),
  ];
  const buttons = [
    button("Publish a message", () => publish(target), { class: "primary" }),
    administers(session, target) && [
      target.isStored && button("Offload", () => offload(target, partitions)),
      button("Delete", () => remove(target, partitions)),
    ],
  ];
  return [
    heading(target.topic, { within: target, badges, buttons }),
    tabs(visit, [
      ["", "Overview", () => overview(visit, partitions)],
      [
        "messages",
        "Messages",
        () =>
          target.isStored
            ? messages(visit)
            : empty("This topic stores nothing", "A non-persistent topic passes messages only to the consumers that are attached."),
      ],
      ["policies", "Policies", () => policies(visit)],
    ]),
  ];
}
