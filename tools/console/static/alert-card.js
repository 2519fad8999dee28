// The parts of one event's alert, for its own page and for its incident's card.

import { html } from "./dom.js";
import { course, overlay, pictureUrl, wholeView } from "./pictures.js";
import { age, clock, duration, figure } from "./words.js";

const SILENT_S = 120, AHEAD_S = 60, LATE_S = 120;
const ENDINGS = new Map([
  ["left", "left the view"], ["lost", "lost from sight"], ["still", "stopped moving"], ["interrupted", "interrupted"],
  ["max_duration", "reached the longest duration"], ["shutdown", "the camera shut down"],
]);

export const addressOf = (event, query = "") => `#/alerts/${encodeURIComponent(event)}?${query}`.replace(/\?$/, "");

/** Of an event with no end yet, by the time of its latest message. */
export const isUnderWay = (updated) => Date.now() / 1000 <= updated + SILENT_S;

/** Adds what changes with time alone. */
export const dated = (alert) => ({ ...alert, underWay: alert.latest.type !== "end" && isUnderWay(alert.updated) });

export const heading = ({ device, time }) => [html("a", { href: `#/camera/${device}` }, device), html("span.note", age(time))];

export const tags = ({ latest, underWay, mark, time, received }) => [
  underWay && html("span.tag.live", "in progress"),
  received > time + LATE_S && html("span.tag.late", `arrived ${duration(received - time)} late`),
  latest.test && html("span.tag", "test"),
  mark && html(`span.tag.${mark}`, mark),
];

export function facts(alert, href) {
  const { latest, peak, zones, underWay } = alert, ended = latest.type === "end";
  const outcome = ended ? (ENDINGS.get(latest.reason) ?? latest.reason) : !underWay && "no end received";
  const size = alert.size ?? (!ended && latest.box.slice(2));
  const { bearing_deg, range_m } = latest.position ?? {};
  return [
    html("p.note", html("a", { href }, when(alert))),
    html("p", "Highest score ", html("strong", figure(peak))),
    html("p", [size && `${size.join("×")} pixels`, `${figure(latest.duration_s)} s`, outcome].filter(Boolean).join(" · ")),
    bearing_deg != null && html("p", range_m != null && `${figure(range_m)} m away, `, `bearing ${Math.round(bearing_deg)}° `,
      html("a.link", { href: `#/plan?${new URLSearchParams({ event: latest.event })}` }, "Show on the plan")),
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
