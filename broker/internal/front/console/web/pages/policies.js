import { call, get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { live } from "../lib/live.js";
import { dialog, field, input } from "../parts/dialog.js";
import { heading } from "../parts/frame.js";
import { badge, button, empty, table } from "../parts/widgets.js";

/** @typedef {import("../lib/names.js").Target} Target */

/**
 * @param {Target} target
 * @param {string} level
 */
function source(target, level) {
  if (level === "broker") return "the broker's flag or default";
  if (level === "topic") return "its partitioned topic";
  return level === "cluster" ? "the cluster" : `${level} ${target.at(level).name}`;
}

/**
 * Sets a policy, or with no field for its value removes it.
 * @param {Target} target
 * @param {Api.Policy} policy
 * @param {{title: string, confirm: string, fields: import("../lib/dom.js").Child}} form
 * @param {boolean} removes
 */
function change(target, { name, destroys }, form, removes) {
  /** @param {import("../parts/dialog.js").Values} value */
  function plan(value) {
    const text = value("value").trim();
    if (text === "" && !removes) throw new Error("Give a value.");
    async function run() {
      await call(removes ? "DELETE" : "PUT", `/varve/policies/${target.path}/${name}`, { body: text });
      return { words: removes ? `${name} is inherited again.` : `Set ${name} to ${text}.` };
    }
    return { target, change: { change: "policy", policy: name, value: text }, run };
  }
  dialog(destroys ? { ...form, plan } : { ...form, run: (value) => plan(value).run() });
}

/**
 * @param {Target} target
 * @param {Api.Policy} policy
 */
function buttons(target, policy) {
  const { name, help, syntax, value, inherited } = policy;
  const edit = () => {
    const fields = [h("p", {}, sentence(help)), field("Value", input("value", { value, required: true }), `Written as: ${syntax}.`)];
    change(target, policy, { title: `Set ${name} of ${target.name || "the cluster"}`, confirm: "Set", fields }, false);
  };
  const unset = () => {
    const fields = inherited && h("p", {}, "It will be ", h("code", {}, inherited.value), `, from ${source(target, inherited.level)}.`);
    change(target, policy, { title: `Inherit ${name}`, confirm: "Inherit", fields }, true);
  };
  return (
    policy.settable && [inherited && button("Inherit", unset, { "aria-label": `Inherit ${name}` }), button("Edit", edit, { "aria-label": `Edit ${name}` })]
  );
}

/** @param {import("../parts/frame.js").Visit} visit */
export function policies({ target, signal, session }) {
  const filter = input("filter", {
    type: "search",
    placeholder: "Search policies",
    "aria-label": "Search policies",
    oninput: () => all && show(list, render(all)),
  });
  /** @type {Api.Policy[] | undefined} */
  let all;

  /** @param {Api.Policy} policy */
  function origin({ level, inherited }) {
    if (inherited) return [badge("good", "set here"), h("small", {}, `in place of ${inherited.value}`)];
    if (level === "broker") return h("span", { class: "quiet" }, source(target, level));
    const opens = level !== "topic" && (level !== "cluster" || session.superuser);
    return opens ? h("a", { href: `${target.at(level).href}/policies` }, source(target, level)) : source(target, level);
  }

  /** @param {Api.Policy[]} listed */
  function render(listed) {
    all = listed;
    const rows = listed.filter(({ name, help }) => `${name} ${help}`.toLowerCase().includes(filter.value.trim().toLowerCase()));
    if (rows.length === 0) return empty("No policy matches", "Try another word.");
    return table(
      [
        { title: "Policy", kind: "wide", cell: (p) => [h("span", { class: "strong" }, p.name), h("small", {}, p.help)] },
        { title: "Value", cell: (p) => h("code", { class: p.level === "broker" && "quiet" }, p.value || "none") },
        { title: "From", cell: origin },
        { title: "Actions", kind: "buttons", cell: (p) => buttons(target, p) },
      ],
      rows,
      (p) => p.name,
    );
  }

  const list = live(signal, { every: 10_000, load: () => get(`/varve/policies/${target.path}`, signal), render });
  return h("section", { class: "card" }, h("header", {}, filter, h("span", { class: "quiet" }, "The narrowest level that has a value wins.")), list);
}

/** @param {import("../parts/frame.js").Visit} visit */
export const clusterPoliciesPage = (visit) => [heading("Cluster policies"), policies(visit)];
