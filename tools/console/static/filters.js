// The filters of the history. They live in the address, with times in UTC, so that a bookmark means the same anywhere.

import { field, fill, html } from "./dom.js";

const MARKS = [["", "Any"], ["none", "Not reviewed"], ["real", "Real"], ["false", "False"]];
const TIMES = ["since", "until"];

export function changedQuery(query, changes) {
  return new URLSearchParams(Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value));
}

/** As the server takes it. */
export function asked(query, changes = {}) {
  const times = TIMES.filter((name) => query.get(name)).map((name) => [name, String(new Date(query.get(name)) / 1000)]);
  return changedQuery(query, { ...Object.fromEntries(times), ...changes });
}

/** Changes the address without a new view, or the field that is being typed in would lose its focus. */
export function filterBar(page, query, onChange) {
  const inputs = {
    device: html("select"), zone: html("select"), mark: html("select", MARKS.map(([value, text]) => new Option(text, value))),
    since: html("input", { type: "datetime-local" }), until: html("input", { type: "datetime-local" }),
  };
  const offered = {};

  function offer(name, choices) {
    const values = [...new Set([...choices, query.get(name)])].filter(Boolean);
    if (offered[name] === (offered[name] = JSON.stringify(values))) return;
    fill(inputs[name], new Option("All", ""), values.map((value) => new Option(value, value)));
    inputs[name].value = query.get(name) ?? "";
  }

  for (const [name, input] of Object.entries(inputs)) {
    const isTime = TIMES.includes(name), given = query.get(name) ?? "";
    input.value = isTime ? onWallClock(new Date(given)) : given;
    input.onchange = () => {
      query = changedQuery(query, { [name]: isTime ? new Date(input.value).toJSON()?.replace(".000", "") : input.value, before: null });
      history.replaceState(history.state, "", `#/${page}?${query}`);
      onChange(query);
    };
  }
  return {
    element: html("div.filters", field("Camera", inputs.device), field("Zone", inputs.zone), field("Mark", inputs.mark),
      field("From", inputs.since), field("To", inputs.until)),
    offer({ devices, zones }) {
      offer("device", devices);
      offer("zone", zones);
    },
  };
}

const onWallClock = (date) => new Date(date - date.getTimezoneOffset() * 60000).toJSON()?.slice(0, 16) ?? "";
