// The fields of one zone.

import { field, html } from "./dom.js";
import { kindOf } from "./pictures.js";
import { TIME_ZONE } from "./words.js";

const KINDS = { watch: "Watch", ignore: "Ignore", privacy: "Privacy: blank and ignore" };
const OTHER_RULES = ["min_size_m", "max_size_m", "min_travel_px"];

/** Why a camera would refuse this one of `items`. The server judges its schedule. */
export function faultOf(item, items) {
  const { name, zone: { sensitivity, min_size_px, max_size_px } } = item;
  if (!name) return "A zone needs a name.";
  if (/(?! )[\p{C}\p{Z}]/u.test(name)) return `The name “${name}” has an invisible character.`;
  if (items.some((other) => other !== item && other.name === name)) return `Two zones are called “${name}”.`;
  if (min_size_px < 0 || (max_size_px ?? 1) <= 0) return `The sizes of “${name}” must be above 0.`;
  if ((max_size_px ?? Infinity) < min_size_px) return `The largest size of “${name}” is less than its smallest.`;
  return sensitivity >= 0.01 && sensitivity <= 100 ? null : `The sensitivity of “${name}” must be from 0.01 to 100.`;
}

/** Each field changes the zone as it is typed in. `beforeChange` is called once for each run of typing in one field. */
export function zoneFields(item, beforeChange, onChange) {
  const { zone } = item, others = OTHER_RULES.filter((key) => zone[key]).map((key) => `${key} = ${zone[key]}`);
  const name = html("input", { value: item.name, maxlength: 64 });
  const kind = html("select", Object.entries(KINDS).map(([value, text]) => new Option(text, value, false, value === kindOf(zone))));
  const sensitivity = html("input", { type: "number", min: 0.01, max: 100, step: "any", value: zone.sensitivity });
  const [least, most] = [zone.min_size_px, zone.max_size_px].map((size) => html("input", { type: "number", min: 0, step: "any", value: size || null, placeholder: "any" }));
  const schedule = html("input", { value: zone.schedule?.join("; "), placeholder: "such as 18:00-06:00; sat,sun" });
  const timeZone = html("input", { value: zone.time_zone ?? TIME_ZONE });
  const sizes = html("div.pair", field("Smallest, in pixels", least), field("Largest, in pixels", most));
  const scheduleField = field("", schedule), timeZoneField = field("Time zone", timeZone);
  const privacy = html("p.note", "The black area follows the scene, so it may lie away from this outline. A new outline is tied to the present view.");

  function showWhatApplies() {
    sensitivity.disabled = sizes.hidden = kindOf(zone) !== "watch";
    privacy.hidden = !zone.privacy;
    scheduleField.hidden = zone.privacy;
    scheduleField.firstChild.textContent = zone.ignore ? "Schedule: when it is ignored" : "Schedule: when it is watched";
    timeZoneField.hidden = zone.privacy || !zone.schedule;
  }

  let lastUsed = null;
  const bind = (input, apply) => input.addEventListener("input", () => {
    if (input !== lastUsed || input === kind) beforeChange();
    lastUsed = input;
    apply();
    showWhatApplies();
    onChange();
  });
  function setHours() {
    const spans = schedule.value.split(";").map((span) => span.trim()).filter(Boolean);
    Object.assign(zone, spans.length ? { schedule: spans, time_zone: timeZone.value.trim() } : { schedule: null, time_zone: null });
  }
  bind(name, () => { item.name = name.value.trim(); });
  bind(kind, () => Object.assign(zone, { ignore: kind.value === "ignore", privacy: kind.value === "privacy" }));
  bind(sensitivity, () => { zone.sensitivity = sensitivity.valueAsNumber; });
  bind(least, () => { zone.min_size_px = least.value ? least.valueAsNumber : 0; });
  bind(most, () => { zone.max_size_px = most.value ? most.valueAsNumber : null; });
  bind(schedule, setHours);
  bind(timeZone, setHours);
  showWhatApplies();
  return [
    field("Name", name), html("div.pair.uneven", field("Rule", kind), field("Sensitivity", sensitivity)),
    sizes, scheduleField, timeZoneField, privacy,
    others.length > 0 && html("p.note", `Also: ${others.join("; ")}`),
  ];
}
