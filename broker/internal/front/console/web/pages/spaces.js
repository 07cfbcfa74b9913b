// Tenants, namespaces, and the lists of what is in them.

import { createNamespace, createTenant, createTopic } from "../actions/create.js";
import { remove } from "../actions/remove.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, count, counted, rate } from "../lib/format.js";
import { Target } from "../lib/names.js";
import { administers, heading, tabs } from "../parts/frame.js";
import { listing } from "../parts/listing.js";
import { badge, button, figure, notice, prose, table, topicLink } from "../parts/widgets.js";
import { policies } from "./policies.js";

/** @typedef {import("../parts/frame.js").Visit} Visit */

const primary = { class: "primary" };

/**
 * @param {Visit} visit
 * @param {"tenant" | "namespace"} level
 */
export function spaces(visit, level) {
  /** @type {Parameters<typeof table<Api.SpacePage["rows"][number]>>[0]} */
  const columns = [
    { title: "Name", kind: "wide", cell: ({ name }) => h("a", { class: "name", href: Target.parse(name).href }, name) },
    { title: "Topics", kind: "figure", cell: (row) => figure(row.topics, count) },
  ];
  if (level === "tenant") columns.splice(1, 0, { title: "Namespaces", kind: "figure", cell: (row) => figure(row.namespaces, count) });
  return listing(visit, {
    noun: `${level}s`,
    load: (query, signal) => /** @type {Promise<Api.SpacePage>} */ (get(`/varve/${level}s`, signal, query)),
    render: ({ rows }) => table(columns, rows, ({ name }) => name),
    none: administers(visit.session, visit.target) ? "Create one with the button above." : "There is none in which your role has been granted anything.",
  });
}

/** @param {Visit} visit */
function topics(visit) {
  /** @param {Api.TopicRow} row */
  function name({ topic, partitions }) {
    const target = Target.parse(topic);
    const link = visit.target.namespace ? h("a", { class: "name", href: target.href }, target.topic) : topicLink(target);
    return h(
      "div",
      { class: "row" },
      link,
      partitions > 0 && badge("plain", counted(partitions, "partition")),
      !target.isStored && badge("plain", "non-persistent"),
    );
  }
  /**
   * @param {string} title
   * @param {keyof Api.TopicRow["activity"]} which
   * @param {(n: number) => string} format
   */
  const column = (title, which, format) => ({
    title,
    kind: /** @type {const} */ ("figure"),
    cell: (/** @type {Api.TopicRow} */ row) => figure(row.activity[which], format),
  });
  return listing(visit, {
    noun: "topics",
    load: (query, signal) => /** @type {Promise<Api.TopicPage>} */ (get("/varve/topics", signal, { ...query, activity: true })),
    render: ({ topics, problems }) => [
      problems.map((words) => notice("warn", words)),
      table(
        [
          { title: "Name", kind: "wide", cell: name },
          column("Published", "msgRateIn", rate),
          column("Delivered", "msgRateOut", rate),
          column("Producers", "producers", count),
          column("Consumers", "consumers", count),
          column("Subscriptions", "subscriptions", count),
          column("Backlog", "backlogBytes", bytes),
          column("Stored", "storedBytes", bytes),
        ],
        topics,
        ({ topic }) => topic,
      ),
    ],
    none: prose("A topic is made when a client first uses it, as in `echo hello | varve produce greetings`."),
  });
}

/** @param {Api.Session} session */
const administersAny = (session) => session.superuser || session.administers.length > 0;

/** @param {Visit} visit */
export function tenantsPage(visit) {
  return [heading("Tenants", { buttons: visit.session.superuser && button("Create a tenant", createTenant, primary) }), spaces(visit, "tenant")];
}

/** @param {Visit} visit */
export function namespacesPage(visit) {
  const create = () => createNamespace(new Target(visit.session.administers[0]));
  return [heading("Namespaces", { buttons: administersAny(visit.session) && button("Create a namespace", create, primary) }), spaces(visit, "namespace")];
}

/** @param {Visit} visit */
export function topicsPage(visit) {
  const create = () => createTopic(visit.session.superuser ? new Target("public", "default") : new Target());
  return [heading("Topics", { buttons: administersAny(visit.session) && button("Create a topic", create, primary) }), topics(visit)];
}

/** @param {Visit} visit */
export function tenantPage(visit) {
  const { session, target } = visit;
  const buttons = [
    administers(session, target) && button("Create a namespace", () => createNamespace(target), primary),
    session.superuser && button("Delete", () => remove(target)),
  ];
  return [
    heading(target.tenant, { within: target, buttons }),
    tabs(visit, [
      ["", "Namespaces", () => spaces(visit, "namespace")],
      ["policies", "Policies", () => policies(visit)],
    ]),
  ];
}

/** @param {Visit} visit */
export function namespacePage(visit) {
  const { session, target } = visit;
  const buttons = administers(session, target) && [button("Create a topic", () => createTopic(target), primary), button("Delete", () => remove(target))];
  return [
    heading(target.namespace, { within: target, buttons }),
    tabs(visit, [
      ["", "Topics", () => topics(visit)],
      ["policies", "Policies", () => policies(visit)],
    ]),
  ];
}
