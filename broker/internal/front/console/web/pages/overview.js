import { get } from "../lib/api.js";
import { diagnose } from "../lib/diagnosis.js";
import { h, show } from "../lib/dom.js";
import { bytes, count, duration, rate } from "../lib/format.js";
import { live, poll, reasonOf } from "../lib/live.js";
import { Target } from "../lib/names.js";
import { chart } from "../parts/chart.js";
import { heading } from "../parts/frame.js";
import { badge, button, card, empty, notice, table, topicLink } from "../parts/widgets.js";
import { clusterParts } from "./cluster.js";
import { spaces } from "./spaces.js";

const chartedMillis = 15 * 60_000;
const firstLaggards = 5;

/** @param {AbortSignal} signal */
function traffic(signal) {
  const charts = [
    chart({
      title: "Messages",
      format: rate,
      least: 2,
      series: [
        { label: "published", of: (s) => s.msgRateIn },
        { label: "delivered", of: (s) => s.msgRateOut },
      ],
    }),
    chart({
      title: "Throughput",
      format: (value) => `${bytes(value)}/s`,
      least: 2048,
      base: 1024,
      series: [
        { label: "published", of: (s) => s.msgThroughputIn },
        { label: "delivered", of: (s) => s.msgThroughputOut },
      ],
    }),
    chart({
      title: "Time to confirm",
      format: (seconds) => duration(1000 * seconds),
      least: 0.002,
      series: [
        { label: "median", of: (s) => s.confirmMedianSeconds },
        { label: "99th percentile", of: (s) => s.confirmP99Seconds },
      ],
    }),
  ];
  const problems = h("div", { class: "stack" });
  /** @type {Api.Sample[]} */
  let samples = [];
  poll(signal, 2000, async () => {
    try {
      // The last few are asked for again, as a broker whose clock is late may have missed them.
      const after = samples.at(-4)?.atMillis ?? 0;
      /** @type {{samples: Api.Sample[], problems: string[]}} */
      const fresh = await get("/varve/traffic", signal, { after });
      const oldest = (fresh.samples.at(-1)?.atMillis ?? after) - chartedMillis;
      samples = [...samples.filter(({ atMillis }) => oldest < atMillis && atMillis <= after), ...fresh.samples];
      for (const each of charts) each.update(samples);
      show(
        problems,
        fresh.problems.map((words) => notice("warn", words)),
      );
    } catch (error) {
      show(problems, notice("warn", `The charts stand still. ${reasonOf(error)}`));
    }
  });
  return [
    problems,
    h(
      "div",
      { class: "charts" },
      charts.map(({ element }) => element),
    ),
  ];
}

/**
 * @param {Api.Behind} behind
 * @param {boolean} showsAll
 * @param {() => void} toggle
 */
function laggards({ subscriptions, problems }, showsAll, toggle) {
  const list = table(
    [
      {
        title: "Subscription",
        cell: (s) => {
          const [topic, query] = [Target.parse(s.topic), `?${new URLSearchParams({ subscription: s.subscription })}`];
          return [h("a", { class: "name strong", href: topic.href + query }, s.subscription), h("small", {}, topicLink(topic))];
        },
      },
      { title: "Backlog", kind: "figure", cell: (s) => [count(s.backlogMessages), h("small", {}, bytes(s.backlogBytes))] },
      { title: "Oldest", kind: "figure", cell: (s) => duration(s.backlogAgeMillis) },
      { title: "Consumers", kind: "figure", cell: (s) => count(s.consumers) },
      { title: "State", cell: (s) => badge(diagnose(s).tone, diagnose(s).label) },
      { title: "Why", kind: "wide", cell: (s) => diagnose(s).words },
    ],
    showsAll ? subscriptions : subscriptions.slice(0, firstLaggards),
    (s) => `${s.topic} ${s.subscription}`,
  );
  const rest =
    subscriptions.length > firstLaggards &&
    h("div", { class: "pager" }, button(showsAll ? "Show fewer" : `Show ${subscriptions.length - firstLaggards} more`, toggle, { key: "more" }));
  return [
    problems.map((words) => notice("warn", words)),
    subscriptions.length > 0
      ? [list, rest]
      : problems.length === 0 && empty("No subscription is behind", "One is listed here, with the reason, once a message has waited five seconds for it."),
  ];
}

/** @param {import("../parts/frame.js").Visit} visit */
export function overviewPage(visit) {
  const { session, signal } = visit;
  let showsAll = false;
  const list = live(signal, { every: 4000, load: () => get("/varve/behind", signal), render });
  /** @param {Api.Behind} found */
  function render(found) {
    return laggards(found, showsAll, () => {
      showsAll = !showsAll;
      show(list, render(found));
    });
  }
  const behind = card("Subscriptions that are behind", list);
  if (!session.superuser) return [heading("Overview"), behind, h("h2", {}, "Your namespaces"), spaces(visit, "namespace")];
  const { health, details } = clusterParts(signal);
  return [heading("Overview"), health, traffic(signal), behind, details];
}
