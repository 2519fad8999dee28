// Numbers, times and states as people read them.

import { html } from "./dom.js";

/** Worst first. */
export const STATES = ["offline", "no_signal", "blind", "degraded", "learning", "watching"];

const UNITS = [["d", 86400], ["h", 3600], ["min", 60]];
const CLOCK = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const figure = (value) => String(Number(value.toPrecision(3)));
export const clock = (seconds) => CLOCK.format(seconds * 1000);
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

export function ago(seconds) {
  const age = Date.now() / 1000 - seconds;
  const [unit, length] = UNITS.find(([, length]) => age >= length) ?? [];
  return unit ? `${Math.floor(age / length)} ${unit} ago` : "just now";
}

export const badge = (state) => html("span.state", { "data-state": state }, state.replaceAll("_", " "));

/** What else an operator should know of a camera. */
export function remarks({ reason, armed, problems = [], config }) {
  const settled = !config?.state || ["local", "applied"].includes(config.state);
  const news = !settled && `config: ${[config.state.replaceAll("_", " "), config.reason].filter(Boolean).join(", ")}`;
  return [reason, armed === false && "disarmed", news, ...problems].filter(Boolean).join(" · ");
}
