// Forms that change something, and the word that they have.

import { get } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { reasonOf, refresh } from "../lib/live.js";
import { Target } from "../lib/names.js";
import { button, notice } from "./widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {(name: string) => string} Values */
/** @typedef {{words: string, undo?: {warning: string, run: () => Promise<unknown>} | undefined}} Outcome */
/**
 * What is to be previewed, and how it is then done. Both come of the same reading of the form.
 * @typedef {{target: Target, change: import("../lib/api.js").Query, run: (effect: Api.Effect) => Promise<Outcome>}} Plan
 */

const typingPauseMillis = 250;
const mostListed = 6;
let lastField = 0;

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {Outcome} outcome */
export function toast({ words, undo }) {
  const element = h("div", { class: "toast" }, h("p", {}, words));
  if (undo) {
    const ask = () => {
      element.remove();
      dialog({ title: "Undo", confirm: "Undo", fields: h("p", {}, undo.warning), run: () => undo.run().then(() => ({ words: "Undone." })) });
    };
    element.append(button("Undo", ask));
  } else setTimeout(() => element.remove(), 8000);
  element.append(button("×", () => element.remove(), { "aria-label": "Dismiss", class: "bare" }));
  toasts.replaceChildren(element);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} hint
 */
export function field(label, control, hint = "") {
  control.id = `field-${++lastField}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, hint && h("small", { id: `${control.id}-hint` }, hint));
}

/**
 * @param {string} name
 * @param {import("../lib/dom.js").Attributes} more
 */
export const input = (name, more = {}) => h("input", { name, autocomplete: "off", spellcheck: "false", ...more });

/**
 * Radio buttons. Each may have a field, which is shown while it is chosen.
 * @param {string} name
 * @param {string} legend
 * @param {[value: string, label: string, field?: Child][]} options
 */
export function choice(name, legend, options) {
  const each = options.map(([value, label, more], i) =>
    h("div", { class: "option" }, h("label", {}, h("input", { type: "radio", name, value, checked: i === 0 }), label), more),
  );
  return h("fieldset", {}, h("legend", {}, legend), each);
}

/** @param {Api.Effect} e */
const takesAnything = (e) =>
  e.deletedNamespaces + e.deletedTopics + e.deletedSubscriptions + e.deletedBytes + e.droppedMessages + e.strandedMessages + e.unexaminedTopics > 0;

/** @param {Api.Effect} effect */
function describe(effect) {
  const lines = effect.topics.flatMap(({ topic, deletedBytes, subscriptions }) => {
    const name = Target.parse(topic).name;
    const dropping = (subscriptions ?? [])
      .filter((s) => s.droppedMessages > 0)
      .map((s) => `${s.subscription} of ${name}: ${count(s.droppedMessages)} unacknowledged`);
    return deletedBytes > 0 ? [...dropping, `${name}: ${bytes(deletedBytes)} stored`] : dropping;
  });
  return h(
    "div",
    { class: `notice ${takesAnything(effect) ? "bad" : "plain"}` },
    effect.summary.map((words) => h("p", {}, words)),
    lines.length > 1 &&
      h(
        "ul",
        {},
        lines.slice(0, mostListed).map((line) => h("li", {}, line)),
        lines.length > mostListed && h("li", {}, "and more"),
      ),
  );
}

/**
 * Opens a form. One with a plan cannot be confirmed until it shows what that would take; a plan that throws says what is wrong with the form.
 * @param {{title: string, confirm: string, fields?: Child, danger?: boolean, typed?: string,
 *   plan?: (value: Values) => Plan, run?: (value: Values, progress: (words: string) => void, signal: AbortSignal) => Promise<Outcome>}} options
 */
export function dialog({ title, confirm, fields, danger = false, typed, plan, run }) {
  const [foreseen, said] = [h("div", { "aria-live": "polite" }), h("div", { role: "alert" })];
  const submit = h("button", { type: "submit", class: danger ? "danger" : "primary", disabled: !!plan }, confirm);
  const proof = typed === undefined ? undefined : input("proof");
  const buttons = h(
    "footer",
    {},
    button("Cancel", () => element.close()),
    submit,
  );
  const form = h("form", { onsubmit, oninput }, h("h2", {}, title), fields, foreseen, proof && field(`Type ${typed} to confirm`, proof), said, buttons);
  const closed = new AbortController();
  const element = h("dialog", { "aria-label": title, onclose }, form);
  /** @type {Values} */
  const value = (name) => String(new FormData(form).get(name) ?? "");
  /** @type {(() => Promise<Outcome>) | undefined} */
  let ready = run && (() => run(value, (words) => show(said, notice("plain", words)), closed.signal));
  let previewing = new AbortController();
  let running = false;

  const allow = () => submit.toggleAttribute("disabled", !ready || proof?.value !== typed);

  /** @param {AbortSignal} signal */
  async function foresee(signal) {
    try {
      if (signal.aborted || !plan) return;
      const { target, change, run } = plan(value);
      /** @type {Api.Effect} */
      const effect = await get(`/varve/preview/${target.path}`, signal, change);
      if (signal.aborted) return;
      ready = () => run(effect);
      submit.className = danger || takesAnything(effect) ? "danger" : "primary";
      show(foreseen, describe(effect));
      allow();
    } catch (error) {
      if (!signal.aborted) show(foreseen, notice("warn", reasonOf(error)));
    }
  }

  /** @param {Event} [event] */
  function oninput(event) {
    if (plan && (!event || event.target !== proof)) {
      previewing.abort();
      previewing = new AbortController();
      ready = undefined;
      show(foreseen, notice("plain", "Finding out what this would take…"));
      setTimeout(foresee, event ? typingPauseMillis : 0, previewing.signal);
    }
    allow();
  }

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (submit.disabled || running || !ready) return;
    running = true;
    show(said, notice("plain", "Working…"));
    try {
      const outcome = await ready();
      element.close();
      toast(outcome);
    } catch (error) {
      // It may have been closed meanwhile, and a failure must not go unseen.
      if (element.open) show(said, notice("bad", reasonOf(error)));
      else toast({ words: reasonOf(error) });
    }
    running = false;
    refresh();
  }

  function onclose() {
    closed.abort();
    previewing.abort();
    element.remove();
  }

  document.body.append(element);
  element.showModal();
  oninput();
}
