import { h, show, svg } from "../lib/dom.js";
import { clock } from "../lib/format.js";

const shortestSpanMillis = 60_000;

/** @typedef {{label: string, of: (sample: Api.Sample) => number | null}} Series */

/**
 * The least round figure that is not below a value.
 * @param {number} value
 * @param {number} base 1000, or 1024 for bytes.
 */
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(value) / Math.log(base));
  return unit * ([1, 2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600, base].find((step) => step * unit >= value) ?? base);
}

/**
 * Lines over time. The legend has the last values, or those under the pointer.
 * @param {{title: string, series: Series[], format: (value: number) => string, least: number, base?: number}} options
 */
export function chart({ title, series, format, least, base = 1000 }) {
  const element = h("figure", { class: "card chart", "aria-label": title });
  /** @type {Api.Sample[]} */
  let samples = [];
  /** @type {number | undefined} */
  let pointer;

  /** @param {Event} event */
  function point(event) {
    const box = element.querySelector(".plot")?.getBoundingClientRect();
    pointer = box && event instanceof PointerEvent && event.type === "pointermove" ? (event.clientX - box.left) / box.width : undefined;
    draw();
  }

  function draw() {
    const end = samples.at(-1)?.atMillis ?? Date.now();
    const start = Math.min(samples[0]?.atMillis ?? end, end - shortestSpanMillis);
    const top = ceiling(Math.max(least, ...series.flatMap(({ of }) => samples.map((sample) => of(sample) ?? 0))), base);
    const across = (/** @type {Api.Sample} */ sample) => (sample.atMillis - start) / (end - start);
    const picked = samples.find((sample) => pointer !== undefined && across(sample) >= pointer) ?? samples.at(-1);

    const lines = series.map(({ of }, i) => {
      // A line is broken where there is no value, and a point that stands alone is a dot.
      const steps = samples.map((sample, at) => {
        const [value, before] = [of(sample), samples[at - 1]];
        const place = `${(100 * across(sample)).toFixed(2)} ${(100 - (100 * (value ?? 0)) / top).toFixed(2)}`;
        return value === null ? "" : before && of(before) !== null ? `L${place}` : `M${place}h0`;
      });
      return svg("path", { class: `line series-${i}`, d: steps.join("") });
    });
    const legend = series.map(({ label, of }, i) => {
      const value = picked ? of(picked) : null;
      return h("span", { class: `series-${i}` }, h("strong", {}, value === null ? "–" : format(value)), h("small", {}, label));
    });
    show(
      element,
      h("figcaption", {}, h("h2", {}, title), h("div", { class: "legend" }, legend)),
      h(
        "div",
        { class: "axis", "aria-hidden": "true" },
        [top, top / 2, 0].map((value) => h("span", {}, value === 0 ? "0" : format(value))),
      ),
      h(
        "div",
        { class: "plot", onpointermove: point, onpointerleave: point },
        svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, lines.reverse()),
        pointer !== undefined && picked && h("span", { class: "pointer", "--at": across(picked) }, clock(picked.atMillis)),
      ),
      h("div", { class: "times", "aria-hidden": "true" }, h("span", {}, clock(start)), h("span", {}, clock(end))),
    );
  }

  draw();
  return {
    element,
    /** @param {Api.Sample[]} latest */
    update(latest) {
      samples = latest;
      draw();
    },
  };
}
