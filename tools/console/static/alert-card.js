// One entry of the history: an alert, a notice or a gap.

import { html } from "./dom.js";
import { clip, course, overlay, pictureUrl, target, wholeView } from "./pictures.js";
import { age, clock, count, figure } from "./words.js";

const SILENT_S = 120, AHEAD_S = 60;
const ENDINGS = new Map([
  ["left", "left the view"], ["lost", "lost from sight"], ["still", "stopped moving"], ["interrupted", "interrupted"],
  ["max_duration", "reached the longest duration"], ["shutdown", "the camera shut down"],
]);

export const addressOf = (event, query = "") => `#/alerts/${encodeURIComponent(event)}?${query}`.replace(/\?$/, "");

/** Adds what changes with time alone. */
export const dated = (entry) => ({ ...entry, silent: Date.now() / 1000 > entry.updated + SILENT_S });

/** With `onMark`, an alert has buttons that call it. `query` goes with the link to the alert's own page. */
export function entryOf(entry, { onMark, query } = {}) {
  const { kind, device, time, first, last } = entry;
  if (kind === "alert") {
    const href = addressOf(entry.latest.event, query);
    return html("article.alert", { "data-number": entry.number, "data-mark": entry.mark },
      html("a.target", { href, "aria-label": "Open this alert" }, target(entry), clip(entry)),
      html("div.facts", html("h2", heading(entry), tags(entry)), facts(entry, href)),
      crops(entry),
      onMark && markButtons(entry, onMark),
      scene(entry, href));
  }
  const numbers = first === last ? first : `${first} to ${last}`;
  const text = kind === "gap" ? `${count(last - first + 1, "message")} never arrived (seq ${numbers}).` : entry.text;
  return html(`p.remark.${kind}`, { title: clock(time) }, heading({ device, time }), html("span", text));
}

export const heading = ({ device, time }) => [html("a", { href: `#/camera/${device}` }, device), html("span.note", age(time))];

export const tags = ({ latest, silent, mark }) => [
  latest.type !== "end" && !silent && html("span.tag.live", "in progress"),
  latest.test && html("span.tag", "test"),
  mark && html(`span.tag.${mark}`, mark),
];

export function facts(alert, href) {
  const { latest, peak, zones, silent } = alert, ended = latest.type === "end";
  const outcome = ended ? (ENDINGS.get(latest.reason) ?? latest.reason) : silent && "no end received";
  const size = alert.size ?? (!ended && latest.box.slice(2));
  const { bearing_deg, range_m } = latest.position ?? {};
  return [
    html("p.note", html("a", { href }, when(alert))),
    html("p", "Highest score ", html("strong", figure(peak))),
    html("p", [size && `${size.join("×")} pixels`, `${figure(latest.duration_s)} s`, outcome].filter(Boolean).join(" · ")),
    bearing_deg != null && html("p", range_m != null && `${figure(range_m)} m away, `, `bearing ${Math.round(bearing_deg)}°`),
    zones.length > 0 && html("p", zones.map((zone) => html("span.tag", zone))),
  ];
}

function when({ time, camera_time, latest }) {
  const own = camera_time ?? new Date(latest.time) / 1000;
  const flaw = !latest.time_trusted ? "is not set" : camera_time > time + AHEAD_S && "is ahead";
  return flaw ? `Arrived ${clock(time)}. The camera's clock, which ${flaw}, said ${clock(own)}.` : clock(time);
}

export const crops = (alert) => html("div.crops", alert.crops.map(pictureUrl).map((href) =>
  html("a", { href }, html("img", { src: href, alt: "A close-up", loading: "lazy" }))));

export const scene = (alert, href) => alert.latest.frame_size &&
  html("a.stage", { href, style: { "--aspect": alert.latest.frame_size.join("/") } },
    wholeView(alert) || html("div.blank"), overlay(course(alert.latest)));

export const markButtons = (alert, onMark) => html("p.marks", [["real", "Real", "R"], ["false", "False", "F"]].map(([mark, text, key]) =>
  html(`button.${mark}`, { "aria-pressed": String(alert.mark === mark), "aria-label": text, onclick: () => onMark(alert, mark) },
    text, html("kbd", key))));
