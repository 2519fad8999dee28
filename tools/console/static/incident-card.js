// One item of the Alerts list: an incident with its events beneath, a notice or a gap.

import { addressOf, crops, dated, facts, heading, isUnderWay, scene, tags } from "./alert-card.js";
import { html } from "./dom.js";
import { labelButton, whatItWas } from "./labels.js";
import { clip, target } from "./pictures.js";
import { markButtons } from "./review.js";
import { clock, count, timeOfDay } from "./words.js";

/** Adds what changes with time alone, and the marks that `withMark` knows better than the server did. */
export function asShown(item, withMark = (event) => event) {
  if (item.kind !== "incident") return item;
  const judged = item.judged.map(withMark), marks = judged.map((event) => event.mark);
  const mark = marks.includes("real") ? "real" : marks.includes(null) ? null : "false";
  const underWay = item.events.some((event) => event.open_at && isUnderWay(event.open_at));
  return { ...item, judged, mark, underWay, best: dated(item.best), events: item.events.map(withMark) };
}

/** With `onMark`, an incident has buttons that call it. `item.query` goes with the links to its events' pages. */
export function cardOf(item, { onMark, onCorrected } = {}) {
  if (item.kind !== "incident") return remark(item);
  const { best, query, judged } = item, href = addressOf(best.latest.event, query);
  return html("article.alert", { "data-number": item.number, "data-mark": item.mark },
    html("a.target", { href, "aria-label": "Open this alert" }, target(best), clip(best)),
    html("div.facts",
      html("h2", onCorrected ? labelButton(item, judged, onCorrected) : whatItWas(item), heading({ ...best, time: item.time }),
        item.isUnseen && html("span.tag.live", "new"), tags({ ...best, mark: item.mark, underWay: item.underWay })),
      facts(best, href)),
    crops(best),
    onMark && markButtons(item.mark, (mark) => onMark(item, mark)),
    scene(best, href),
    item.event_count > 1 && eventsOf(item));
}

function eventsOf({ incident, events, event_count, best, query }) {
  const thumbnail = (event) => html("a", { href: addressOf(event.event, query), title: clock(event.time) },
    target(event), event.mark && html(`span.tag.${event.mark}`, event.mark),
    html("span", whatItWas(event)), html("span.note", timeOfDay(event.time), event.device !== best.device && ` ${event.device}`));
  return html("div.events",
    html("p.note", `${count(event_count, "event")} `,
      event_count > events.length && html("a.link", { href: `#/alerts?incident=${incident}` }, "Show more")),
    html("div", events.map(thumbnail)));
}

function remark({ kind, device, time, first, last, text }) {
  const numbers = first === last ? first : `${first} to ${last}`;
  const words = kind === "gap" ? `${count(last - first + 1, "message")} never arrived (seq ${numbers}).` : text;
  return html(`p.remark.${kind}`, { title: clock(time) }, heading({ device, time }), html("span", words));
}
