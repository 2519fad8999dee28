// The history, newest first.

import { api, field, fill, html, liveList } from "./dom.js";
import { course, overlay, target, wholeView } from "./pictures.js";
import { ago, clock, count, figure } from "./words.js";

const PAGE = 30;
const SILENT_S = 120;
const ENDINGS = new Map([
  ["left", "left the view"], ["lost", "lost from sight"], ["still", "stopped moving"],
  ["max_duration", "reached the longest duration"], ["shutdown", "the camera shut down"],
]);

export function alertsView({ query }) {
  const list = html("div.alerts"), showList = liveList(list, entryOf);
  const empty = html("p.empty", { hidden: true }, query.size ? "No alert matches." : "No alerts yet. They appear here as they come.");
  const older = html("a.button", { hidden: true }, "Older");
  const inputs = {
    device: html("select"), zone: html("select"),
    since: html("input", { type: "datetime-local" }), until: html("input", { type: "datetime-local" }),
  };
  const offered = {};

  function offer(name, everything, choices) {
    const values = [...new Set([...choices, query.get(name)])].filter(Boolean);
    if (offered[name] === (offered[name] = JSON.stringify(values))) return;
    fill(inputs[name], new Option(everything, ""), values.map((value) => new Option(value, value)));
    inputs[name].value = query.get(name) ?? "";
  }

  function address(changes) {
    const kept = Object.entries({ ...Object.fromEntries(query), ...changes }).filter(([, value]) => value);
    return `#/alerts?${new URLSearchParams(kept)}`;
  }

  async function load() {
    const asked = query, wanted = new URLSearchParams([...asked, ["limit", PAGE + 1]]);
    for (const name of ["since", "until"]) if (wanted.has(name)) wanted.set(name, new Date(wanted.get(name)) / 1000);
    const [entries, choices] = await Promise.all([api(`alerts?${wanted}`), api("choices")]);
    if (asked !== query) return;
    offer("device", "All cameras", choices.devices);
    offer("zone", "All zones", choices.zones);
    showList(entries.slice(0, PAGE).map(dated));
    empty.hidden = entries.length > 0;
    older.hidden = entries.length <= PAGE;
    older.href = address({ before: entries[PAGE - 1]?.number });
  }

  for (const [name, input] of Object.entries(inputs)) {
    input.value = query.get(name) ?? "";
    input.onchange = () => {
      // Without a new view, or the field that is being typed in would lose its focus.
      history.replaceState(null, "", address({ [name]: input.value, before: null }));
      query = new URLSearchParams(location.hash.split("?")[1]);
      empty.textContent = "No alert matches.";
      load();
    };
  }

  const filters = html("div.filters",
    field("Camera", inputs.device), field("Zone", inputs.zone), field("From", inputs.since), field("To", inputs.until));
  const newest = query.has("before") && html("a.button", { href: address({ before: null }) }, "Newest");
  return { element: [html("div.title", html("h1", "Alerts"), filters), list, empty, html("p.buttons", newest, older)], history: load };
}

/** Adds what changes with time alone. */
export const dated = (entry) => ({ ...entry, age: ago(entry.time), silent: Date.now() / 1000 > entry.updated + SILENT_S });

export function entryOf(entry) {
  const { kind, device, time, age, first, last } = entry;
  const heading = [html("a", { href: `#/camera/${device}` }, device), html("span.note", age)];
  if (kind === "alert") return card(entry, heading);
  const numbers = first === last ? first : `${first} to ${last}`;
  const text = kind === "gap" ? `${count(last - first + 1, "message")} never arrived (seq ${numbers}).` : entry.text;
  return html(`p.remark.${kind}`, { title: clock(time) }, heading, html("span", text));
}

function card(alert, heading) {
  const { latest, peak, zones, crops, snapshot, silent } = alert;
  const ended = latest.type === "end";
  const outcome = ended ? (ENDINGS.get(latest.reason) ?? latest.reason) : silent && "no end received";
  const view = wholeView(alert);
  return html("article.alert",
    html("div.target", target(alert)),
    html("div.facts",
      html("h2", heading, !ended && !silent && html("span.tag.live", "in progress"), latest.test && html("span.tag", "test")),
      html("p.note", clock(alert.time), !latest.time_trusted && ", when received: the camera's clock is not set"),
      html("p", "Score ", html("strong", figure(peak)), ` against a threshold of ${figure(latest.threshold)}`),
      html("p", [`${latest.box[2]}×${latest.box[3]} pixels`, `${figure(latest.duration_s)} s`, outcome].filter(Boolean).join(" · ")),
      zones.length > 0 && html("p", zones.map((zone) => html("span.tag", zone)))),
    html("div.crops", crops.map((number) => {
      const href = `/api/pictures/${number}`;
      return html("a", { href }, html("img", { src: href, alt: "A later crop", loading: "lazy" }));
    })),
    latest.frame_size && html("a.stage", { href: snapshot && `/api/pictures/${snapshot}` },
      view || html("div.blank"), overlay(course(latest))));
}
