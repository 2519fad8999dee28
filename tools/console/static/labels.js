// What an event was, and an operator's correction of that.

import { api } from "./api.js";
import { ask, choose, html } from "./dom.js";
import { capitalised, sentence } from "./words.js";

export const LABELS = ["person", "vehicle", "animal", "bird", "aircraft", "boat", "unknown"];

export function whatItWas({ label, level }) {
  if (label !== "unknown") return capitalised(label);
  return level === "possible" ? "Possible movement" : "Movement";
}

/** A button that names `item`. A correction goes to those of `events` that have its label. */
export function labelButton(item, events, onCorrected) {
  async function correct() {
    const label = await choose("What was it?", LABELS.map((value) => [value, capitalised(value)]));
    if (!label || label === item.label) return;
    const numbers = events.filter((event) => event.label === item.label).map((event) => event.number);
    await api("labels", { numbers, label }).then(onCorrected, (error) => ask("The label may not have been changed", [sentence(error.message)]));
  }
  return html("button.label", { title: "Correct the label", onclick: correct }, whatItWas(item));
}
