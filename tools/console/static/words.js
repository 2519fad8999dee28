// Numbers, times and states as people read them.

import { html } from "./dom.js";

/** Worst first. */
export const CONDITIONS = ["offline", "stale", "no_signal", "blind", "disarmed", "faulty", "degraded", "learning", "asleep", "watching"];

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });
const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

export const TIME_ZONE = CLOCK.resolvedOptions().timeZone;
export const TIME_ZONE_QUERY = new URLSearchParams({ time_zone: TIME_ZONE });

export const figure = (value) => String(Number(value.toPrecision(3)));
export const clock = (seconds) => CLOCK.format(seconds * 1000);
export const timeOfDay = (seconds) => TIME_OF_DAY.format(seconds * 1000);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => capitalised(text) + (text.endsWith(".") ? "" : ".");
export const joined = (parts) => parts.flat().filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

/** Null if it is under a minute. */
export function duration(seconds) {
  const [unit, length] = UNITS.find(([, length]) => seconds >= length) ?? [];
  return unit ? `${Math.floor(seconds / length)} ${unit}` : null;
}

function ago(seconds) {
  const past = duration(Date.now() / 1000 - seconds);
  return past ? `${past} ago` : "just now";
}

/** `showAges` keeps it right, so that nothing around it need be built again. */
export const age = (seconds) => html("time", { "data-at": seconds, title: clock(seconds) }, ago(seconds));

export function showAges() {
  for (const { dataset, firstChild } of document.querySelectorAll("time[data-at]")) {
    if (firstChild.data !== ago(dataset.at)) firstChild.data = ago(dataset.at);
  }
}

export const badge = (state, text = state.replaceAll("_", " ")) => html("span.state", { "data-state": state }, text);

/** What else an operator should know of a camera. */
export function remarks({ state, condition, heard, reason, asleep_until, armed, disarmed_until, undervoltage, problems = [], warnings = [], time_trusted, config }) {
  const isSettled = !config?.state || ["local", "applied"].includes(config.state);
  return joined([
    ["offline", "stale"].includes(state) && (heard ? html("span", "last heard ", age(heard)) : "no health heard yet"),
    state !== condition && state !== "watching" && state,
    reason,
    asleep_until && `until ${clock(new Date(asleep_until) / 1000)}`,
    disarmed_until ? `disarmed until ${clock(new Date(disarmed_until) / 1000)}` : armed === false && "disarmed, so it sends no alerts",
    undervoltage && "undervoltage: check the power supply",
    problems,
    warnings,
    !isSettled && `config: ${[config.state.replaceAll("_", " "), config.reason].filter(Boolean).join(", ")}`,
    time_trusted === false && "its clock is not set",
  ]);
}
