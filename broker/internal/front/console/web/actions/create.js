import { call } from "../lib/api.js";
import { Target } from "../lib/names.js";
import { choice, dialog, field, input } from "../parts/dialog.js";

/**
 * A name must be one part of a path, or it would name another route.
 * @param {string} name
 */
function checked(name) {
  if (name === "" || name === "." || name === ".." || name.includes("/")) throw new Error("A name cannot be empty, . or .., or have a slash.");
  return name;
}

/** @param {Target} target */
function created(target) {
  location.hash = target.href;
  return { words: `Created ${target.level} ${target.name}.` };
}

const nameField = () => field("Name", input("name", { required: true, autofocus: true }));

export function createTenant() {
  dialog({
    title: "Create a tenant",
    confirm: "Create",
    fields: [nameField(), field("Admin roles", input("roles"), "Those who run it, separated by commas.")],
    async run(value) {
      const tenant = new Target(checked(value("name").trim()));
      const adminRoles = value("roles")
        .split(",")
        .map((role) => role.trim())
        .filter(Boolean);
      await call("PUT", tenant.route, { body: { adminRoles } });
      return created(tenant);
    },
  });
}

/** @param {Target} within */
export function createNamespace(within) {
  dialog({
    title: "Create a namespace",
    confirm: "Create",
    fields: [field("Tenant", input("tenant", { required: true, value: within.tenant })), nameField()],
    async run(value) {
      const namespace = new Target(checked(value("tenant").trim()), checked(value("name").trim()));
      await call("PUT", namespace.route);
      return created(namespace);
    },
  });
}

/** @param {Target} within */
export function createTopic(within) {
  dialog({
    title: "Create a topic",
    confirm: "Create",
    fields: [
      field("Namespace", input("namespace", { required: true, value: within.name, pattern: "[^\\/]+\\/[^\\/]+", placeholder: "tenant/namespace" })),
      nameField(),
      field(
        "Partitions",
        input("partitions", { type: "number", min: 0, max: 10_000, value: 0 }),
        "0 makes a plain topic. Partitions can be added later only to a topic that has some.",
      ),
    ],
    async run(value) {
      const { tenant, namespace } = Target.parse(value("namespace").trim());
      const topic = new Target(checked(tenant), checked(namespace), checked(value("name").trim()));
      const partitions = Number(value("partitions"));
      await call("PUT", topic.route + (partitions > 0 ? "/partitions" : ""), { body: partitions > 0 ? partitions : undefined });
      return created(topic);
    },
  });
}

/** @param {Target} topic */
export function createSubscription(topic) {
  dialog({
    title: `Subscribe to ${topic.topic}`,
    confirm: "Create",
    fields: [
      nameField(),
      choice("from", "Start from", [
        ["latest", "The next message"],
        ["earliest", "The oldest message that is stored"],
      ]),
    ],
    async run(value) {
      const name = value("name").trim();
      if (/^\.{0,2}$/.test(name)) checked(name);
      await call("PUT", topic.subscriptionRoute(name), { body: value("from") === "earliest" ? { ledgerId: -1, entryId: -1 } : undefined });
      return { words: `Created subscription ${name}. It keeps every message until that is acknowledged.` };
    },
  });
}
