// The servers, as the overview shows them.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, counted, duration, sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { Target } from "../lib/names.js";
import { badge, bar, card, empty, figure, notice, prose, table, topicLink } from "../parts/widgets.js";

/** @param {Api.Cluster} cluster */
function health({ brokers, bookies, problems }) {
  const serving = bookies.filter((b) => b.standing !== "retired");
  const up = brokers
    ? `${counted(brokers.filter((b) => b.state === "up").length, "broker")} and ${serving.filter((b) => b.live).length} of ${counted(serving.length, "bookie")} are up.`
    : "This is a standalone server, which keeps one copy.";
  return h(
    "div",
    { class: `notice health ${problems.length > 0 ? "bad" : "good"}`, role: "status" },
    h("p", {}, h("strong", {}, problems.length > 0 ? `${counted(problems.length, "problem")}.` : "Healthy."), " ", up),
    problems.length > 0 &&
      h(
        "ul",
        {},
        problems.map((words) => h("li", {}, prose(words))),
      ),
  );
}

/** @param {Api.Cluster} cluster */
function brokers({ brokers }) {
  if (!brokers) return empty("One broker, in this process", "A cluster lists its brokers here, with the topics that each has loaded.");
  return table(
    [
      { title: "Address", kind: "wide", cell: (b) => h("span", { class: "name" }, b.pulsarAddress) },
      { title: "State", cell: (b) => badge(b.state === "up" ? "good" : b.state === "stopping" ? "warn" : "bad", b.state) },
      { title: "Bundles", kind: "figure", cell: (b) => count(b.bundles) },
      { title: "Loaded topics", kind: "figure", cell: (b) => count(b.topics) },
    ],
    brokers,
    (b) => b.pulsarAddress,
  );
}

/** @param {Api.Bookie} b */
function bookieState({ live, readOnly, standing, damagedEntries }) {
  if (standing) return badge(standing === "retired" ? "plain" : "warn", standing);
  if (!live) return badge("bad", "down");
  if (readOnly) return badge("bad", "read-only");
  return damagedEntries > 0 ? badge("warn", `${count(damagedEntries)} damaged`) : badge("good", "up");
}

/**
 * @param {Api.Cluster} cluster
 * @param {Api.Repair | undefined} survey
 */
function bookies({ bookies }, survey) {
  /** @param {Api.Bookie} b */
  function disk(b) {
    if (!b.live) return figure(0, bytes);
    const held = survey?.bookies.find(({ id, answers }) => id === b.id && answers)?.heldBytes;
    const share = (held ?? 0) / Math.max((held ?? 0) + b.freeBytes, 1);
    return [
      bar(share, b.readOnly ? "bad" : share > 0.8 ? "warn" : "good"),
      h("small", {}, held !== undefined && `${bytes(held)} held, `, `${bytes(b.freeBytes)} free`),
    ];
  }
  return table(
    [
      { title: "Address", cell: (b) => [h("span", { class: "name" }, b.address || "in this process"), b.rack && h("small", {}, b.rack)] },
      { title: "State", cell: bookieState },
      { title: "Disk", kind: "wide", cell: disk },
    ],
    bookies,
    (b) => b.id,
  );
}

/** @param {Api.Repair} survey */
function repairs({ ledgers, underReplicated, bytesToCopy, rebalancing, unevenBytes, bookies, losses }) {
  const scrubbing = bookies.reduce((sum, b) => sum + b.scrubBytesLeft, 0);
  const work = [
    underReplicated > 0 && notice("warn", `${count(underReplicated)} of ${counted(ledgers, "ledger")} lack a copy, with ${bytes(bytesToCopy)} to be copied.`),
    rebalancing && notice("plain", `The disks are being evened out, with ${bytes(unevenBytes)} to go.`),
    scrubbing > 0 && notice("plain", `A scrub has ${bytes(scrubbing)} left to check.`),
    ...bookies.map(({ waiting }) => waiting && notice("warn", `A bookie cannot leave yet: ${waiting}`)),
    losses.length > 0 && [
      notice("bad", "No bookie that answers has these entries. `varve repair status` says what can be done."),
      table(
        [
          { title: "Topic", cell: (l) => [topicLink(Target.parse(l.topic)), h("small", {}, `ledger ${l.ledger}`)] },
          { title: "Entries", kind: "figure", cell: (l) => count(l.entries) },
          { title: "Why", kind: "wide", cell: (l) => sentence((l.causes ?? []).join("; ")) },
        ],
        losses.slice(0, 10),
        (l) => String(l.ledger),
      ),
    ],
  ].filter(Boolean);
  return work.length > 0 ? work : empty("Nothing to repair", ledgers > 0 ? `Of ${counted(ledgers, "ledger")}, none lacks a copy.` : "There is no ledger yet.");
}

/** @param {Api.Link[] | null} links */
function geoLinks(links) {
  if (!links?.length) return empty("No other cluster is linked", prose("`varve geo link` replicates a namespace to one."));
  /** @param {Api.Link} link */
  function state({ problem, topicsStalled, worst }) {
    const stalled = worst?.find((topic) => topic.stalled);
    if (!problem && topicsStalled === 0) return badge("good", "flowing");
    return [
      badge("bad", "stalled"),
      h("small", {}, problem ? prose(sentence(problem)) : stalled && [topicLink(Target.parse(stalled.topic)), `: ${stalled.stalled}`]),
    ];
  }
  return table(
    [
      { title: "Cluster", cell: (l) => h("span", { class: "name" }, l.cluster) },
      { title: "State", kind: "wide", cell: state },
      { title: "To send", kind: "figure", cell: (l) => figure(l.messages, count) },
      { title: "Oldest", kind: "figure", cell: (l) => figure(1000 * l.seconds, duration) },
    ],
    links,
    (l) => l.cluster,
  );
}

/** @param {AbortSignal} signal */
export function clusterParts(signal) {
  /** @type {{at: number, answer: Promise<Api.Cluster>} | undefined} */
  let last;
  /** Three parts show the status, and share one call. */
  function status() {
    if (!last || performance.now() - last.at > 1000) last = { at: performance.now(), answer: get("/varve/cluster", signal) };
    return last.answer;
  }
  /** @type {Api.Repair | undefined} */
  let survey;
  // A survey goes through every ledger, so it is made seldom.
  async function surveyAgain() {
    survey = /** @type {Api.Repair} */ (await get("/varve/repair", signal));
    return survey;
  }
  const every = 2500;
  return {
    health: live(signal, { every, load: status, render: health }),
    details: h(
      "div",
      { class: "halves" },
      card("Brokers", live(signal, { every, load: status, render: brokers })),
      card("Bookies", live(signal, { every, load: status, render: (cluster) => bookies(cluster, survey) })),
      card("Repairs", live(signal, { every: 15_000, load: surveyAgain, render: repairs })),
      card("Geo links", live(signal, { every: 10_000, load: () => get("/varve/replication", signal), render: geoLinks })),
    ),
  };
}
