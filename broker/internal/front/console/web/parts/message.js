import { h } from "../lib/dom.js";
import { bytes, counted, time } from "../lib/format.js";
import { asText, fromBase64, hex, hexDump, indented } from "../lib/payload.js";
import { badge } from "./widgets.js";

const lineLength = 240;

/** @param {Api.MessageId & {batchIndex?: number, batchSize?: number}} m */
export function idOf({ ledgerId, entryId, partitionIndex, batchIndex, batchSize = 1 }) {
  return `${partitionIndex >= 0 ? `p${partitionIndex} ` : ""}${ledgerId}:${entryId}${batchSize > 1 ? `:${batchIndex}` : ""}`;
}

/**
 * @param {Api.Message} m
 * @returns {{form: string, line: string, whole: () => string}}
 */
function read(m) {
  const data = fromBase64(m.payload ?? "");
  const text = asText(data, data.length < m.payloadBytes);
  const { decoded } = m;
  if (decoded) return { form: "decoded by its schema", line: decoded, whole: () => indented(decoded) };
  if (m.opaque) return { form: "encrypted or in chunks", line: "(encrypted or in chunks)", whole: () => "The broker cannot read it. A consumer can." };
  const cut = data.length < m.payloadBytes ? `, of which the first ${bytes(data.length)}` : "";
  if (text !== undefined) return { form: `text${cut}`, line: text || "(empty)", whole: () => indented(text) };
  return { form: `binary, as hex${cut}`, line: hex(data.subarray(0, lineLength / 3)), whole: () => hexDump(data) };
}

/** @param {Api.Message["subscriptions"][number]} s */
function standing({ state, consumer, untilMillis, failures }) {
  return [
    badge(state === "done" ? "good" : state === "waiting" ? "plain" : "warn", state),
    consumer && ` by ${consumer}`,
    !!untilMillis && ` until ${time(untilMillis)}`,
    !!failures && `, after ${counted(failures, "failure")}`,
  ];
}

/**
 * @param {string} title
 * @param {[string, import("../lib/dom.js").Child][]} pairs
 */
function facts(title, pairs) {
  return (
    pairs.length > 0 &&
    h(
      "div",
      {},
      h("h3", {}, title),
      h(
        "dl",
        { class: "facts" },
        pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
      ),
    )
  );
}

/**
 * A line that opens to the whole message.
 * @param {Api.Message} m
 * @param {() => void} onOpen
 */
export function message(m, onOpen = () => {}) {
  const { form, line, whole } = read(m);
  const summary = h(
    "summary",
    {},
    h("span", { class: "quiet" }, time(m.storedAtMillis)),
    h("span", { class: "quiet" }, idOf(m)),
    h("span", { class: "message-key" }, m.key),
    h("span", {}, line.slice(0, lineLength).replace(/\s+/g, " ")),
  );
  const element = h("details", { class: "message", ontoggle }, summary);
  function ontoggle() {
    if (!element.open) return;
    onOpen();
    if (element.childElementCount > 1) return;
    const payload = h(
      "div",
      {},
      h("h3", {}, `Payload: ${bytes(m.payloadBytes)}, ${form}`),
      m.undecodable && h("p", { class: "footnote" }, `Not decoded: ${m.undecodable}.`),
      h("pre", { tabindex: 0 }, whole()),
    );
    const about = h(
      "div",
      { class: "stack" },
      m.key && h("div", {}, h("h3", {}, "Key"), h("code", {}, m.key)),
      facts("Properties", Object.entries(m.properties ?? {})),
      facts(
        "Subscriptions, when it was read",
        m.subscriptions.map((s) => [s.subscription, standing(s)]),
      ),
    );
    element.append(h("div", { class: "opened" }, payload, about));
  }
  return element;
}

export const messageHeads = () =>
  h(
    "div",
    { class: "message-heads", "aria-hidden": "true" },
    ["Stored", "Id", "Key", "Payload"].map((title) => h("span", {}, title)),
  );
