// The filters of the history. They live in the address, with times in UTC, so that a bookmark means the same anywhere.

import { field, fill, html } from "./dom.js";
import { LABELS } from "./labels.js";
import { capitalised } from "./words.js";

const MARKS = [["", "Any"], ["none", "Not reviewed"], ["real", "Real"], ["false", "False"]];
const TIMES = ["since", "until"];

export function changedQuery(query, changes) {
  return new URLSearchParams(Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value));
}

/** As the server takes it. Events that are only possible are left out, unless they are asked for. */
export function asked(query, changes = {}) {
  const times = TIMES.filter((name) => query.get(name)).map((name) => [name, String(new Date(query.get(name)) / 1000)]);
  const wantsAll = ["possible", "event", "incident"].some((name) => query.has(name));
  return changedQuery(query, { ...Object.fromEntries(times), possible: null, certain: !wantsAll, ...changes });
}

/** Changes the address without a new view, or the field that is being typed in would lose its focus. */
export function filterBar(page, query, onChange) {
  const offered = {};

  function set(changes) {
    query = changedQuery(query, { ...changes, before: null });
    history.replaceState(history.state, "", `#/${page}?${query}`);
    onChange(query);
  }

  function menu(name, choices) {
    const select = html("select", { onchange: () => set({ [name]: select.value }) }, choices.map(([value, text]) => new Option(text, value)));
    select.value = query.get(name) ?? "";
    return select;
  }

  function offer(name, choices) {
    const values = [...new Set([...choices, query.get(name)])].filter(Boolean);
    if (offered[name] === (offered[name] = JSON.stringify(values))) return;
    fill(menus[name], new Option("All", ""), values.map((value) => new Option(value, value)));
    menus[name].value = query.get(name) ?? "";
  }

  const menus = { device: menu("device", []), zone: menu("zone", []) };
  const possible = html("input", { type: "checkbox", checked: query.has("possible"), onchange: () => set({ possible: possible.checked }) });
  const only = ["event", "incident"].find((name) => query.has(name));
  const more = html("div.filters.more",
    field("Zone", menus.zone), field("Mark", menu("mark", MARKS)),
    moment("From", query.get("since"), 0, (since) => set({ since })),
    moment("To", query.get("until"), 1, (until) => set({ until })));
  const toggle = html("button.unfold", { onclick: () => { toggle.ariaExpanded = toggle.ariaExpanded !== "true"; } }, "More filters");
  toggle.ariaExpanded = ["zone", "mark", ...TIMES].some((name) => query.has(name));
  return {
    element: html("div.filters",
      field("Camera", menus.device),
      field("Label", menu("label", [["", "Any"], ...LABELS.map((label) => [label, capitalised(label)])])),
      html("label.check", possible, "Possible events too"), toggle, more,
      only && html("a.button", { href: `#/${page}` }, `Not just this ${only}`)),
    offer({ devices, zones }) {
      offer("device", devices);
      offer("zone", zones);
    },
  };
}

/** A date, and perhaps a time. Without one it means the midnight that comes `daysOn` after that date begins. */
function moment(label, given, daysOn, onChange) {
  const date = html("input", { type: "date", "aria-label": label }), time = html("input", { type: "time", "aria-label": `${label}, the time of day` });
  const shown = new Date(given ?? NaN), isMidnight = onWallClock(shown).endsWith("T00:00");
  if (isMidnight) shown.setDate(shown.getDate() - daysOn);
  date.value = onWallClock(shown).slice(0, 10);
  time.value = isMidnight ? "" : onWallClock(shown).slice(11);
  date.onchange = time.onchange = () => {
    const chosen = new Date(date.value && `${date.value}T${time.value || "00:00"}`);
    if (!time.value) chosen.setDate(chosen.getDate() + daysOn);
    onChange(chosen.toJSON()?.replace(".000", ""));
  };
  return html("div.moment", html("span", label), date, time);
}

const onWallClock = (date) => new Date(date - date.getTimezoneOffset() * 60000).toJSON()?.slice(0, 16) ?? "";
