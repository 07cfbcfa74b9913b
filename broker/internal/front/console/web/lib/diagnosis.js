import { ago, duration, rate, sentence } from "./format.js";

/** A younger backlog is only what is on its way. The broker's list of those that are behind has the same bound. */
const behindAfterMillis = 5000;
const stuckAfterMillis = 30_000;

/**
 * How a subscription is doing, and why.
 * @param {Api.Lag} lag
 * @returns {{tone: import("../parts/widgets.js").Tone, label: string, words: string}}
 */
export function diagnose({ backlogMessages, backlogAgeMillis, consumers, msgRateIn, msgRateOut, lastAckedTimestamp, reason, waitsFor }) {
  const why = reason && sentence(consumers === 0 && waitsFor === "no-consumer" ? reason.replace(/^partition \d+: /, "") : reason);
  if (backlogMessages === 0) return why ? { tone: "bad", label: "Stuck", words: why } : { tone: "good", label: "Caught up", words: "" };
  if (waitsFor === "delayed" || waitsFor === "backoff") return { tone: "plain", label: "Waiting", words: why };
  if (consumers > 0 && backlogAgeMillis < behindAfterMillis) return { tone: "good", label: "Keeping up", words: "" };
  if (msgRateOut === 0 && why) {
    // A slow consumer is sent its messages in bursts, far apart.
    const last = lastAckedTimestamp > 0 ? `Its last acknowledgement was ${ago(lastAckedTimestamp)}.` : "";
    const works = consumers > 0 && Date.now() - lastAckedTimestamp < stuckAfterMillis;
    return { tone: works ? "warn" : "bad", label: works ? "Slow" : "Stuck", words: `${why} ${last}` };
  }
  if (msgRateOut > msgRateIn * 1.1) {
    const left = duration(Math.max((1000 * backlogMessages) / (msgRateOut - msgRateIn), 1000));
    return { tone: "warn", label: "Catching up", words: `At this pace it needs ${left}. ${why}` };
  }
  return { tone: "warn", label: "Behind", words: `It gets ${rate(msgRateOut)} while ${rate(msgRateIn)} are published. ${why}` };
}
