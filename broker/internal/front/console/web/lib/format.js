// Figures and times in words.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const count = (n) => whole.format(n);

/** @param {number} n */
export const roughly = (n) => brief.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n)).replace("K", "k");

/** @param {number} perSecond */
export const rate = (perSecond) => `${roughly(perSecond)}/s`;

/**
 * @param {number} n
 * @param {string} noun
 */
export const counted = (n, noun) => `${count(n)} ${n === 1 ? noun : noun.replace(/y$/, "ie").concat("s")}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 6);
  const scaled = n / 1024 ** power;
  return `${Number(scaled.toFixed(power === 0 || scaled >= 100 ? 0 : 1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

/** @type {[string, number][]} */
const units = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
];

/** @param {number} millis */
export function duration(millis) {
  const at = units.findIndex(([, length]) => millis >= length);
  const [first, second] = at < 0 ? [] : units.slice(at);
  if (!first) return `${Number(millis.toPrecision(2))} ms`;
  if (!second) return `${millis < 10_000 ? Number((millis / 1000).toFixed(1)) : Math.floor(millis / 1000)}s`;
  const rest = Math.floor((millis % first[1]) / second[1]);
  return `${Math.floor(millis / first[1])}${first[0]}${rest ? ` ${rest}${second[0]}` : ""}`;
}

/** @param {number} millis */
export const ago = (millis) => (Date.now() - millis < 2000 ? "just now" : `${duration(Date.now() - millis)} ago`);

/**
 * It is in the browser's zone, and parseTime reads it.
 * @param {number} millis
 */
export function time(millis) {
  return new Date(millis - new Date(millis).getTimezoneOffset() * 60_000).toISOString().replace("T", " ").slice(0, -1);
}

/** @param {number} millis */
export const clock = (millis) => time(millis).slice(11, 19);

/**
 * @param {string} text Such as 90s, or 1h 30m.
 * @returns {number | undefined} Milliseconds.
 */
export function parseDuration(text) {
  if (!/^(\s*\d+(\.\d+)?\s*[dhms])+\s*$/.test(text)) return undefined;
  const parts = [...text.matchAll(/([\d.]+)\s*([dhms])/g)];
  return Math.round(parts.reduce((sum, [, n, unit]) => sum + Number(n) * (units.find(([name]) => name === unit)?.[1] ?? 0), 0));
}

export const timeHint = "How long ago, as in 15m, or a time in your zone, as in 2026-01-31 09:00.";

/** @param {string} text */
export function parseTime(text) {
  const length = parseDuration(text.replace(/ago\s*$/, ""));
  if (length !== undefined) return Math.max(Date.now() - length, 0);
  const [, day, rest] = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d.*))?$/.exec(text.trim()) ?? [];
  const millis = Date.parse(`${day}T${rest ?? "00:00"}`);
  if (Number.isNaN(millis)) throw new Error(`“${text}” is no time. ${timeHint}`);
  return Math.max(millis, 0);
}

/**
 * A reason of the broker's, as a sentence.
 * @param {string} text
 */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ ,])(?!tcd )/, (c) => c.toUpperCase()).replace(/([^.!?])$/, "$1.");
