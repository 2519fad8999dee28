// Rules that would have removed false alerts. Each is numbered, and drawn on the picture. None is applied unasked.

import { fill, html, liveList, svg } from "./dom.js";
import { course, overlay, points } from "./pictures.js";
import { count } from "./words.js";

const RULES = {
  min_size_px: (size) => `leave out what is smaller than ${size} pixels`,
  max_size_px: (size) => `leave out what is larger than ${size} pixels`,
  sensitivity: (sensitivity) => `lower the sensitivity to ${sensitivity}`,
  schedule: ([hours]) => `stop watching from ${hours.split("-").reverse().join(" to ")}`,
  ignore: () => "ignore everything",
  ignore_labels: ([label]) => `tell nobody of what is labelled ${label}`,
};

export function offerList(editor) {
  const element = html("div"), showList = liveList(element, row), shapes = overlay(), numbers = html("div.overlay");

  function take({ name, zone, rule, is_spot }) {
    if (name) editor.change(name, rule);
    else editor.add(is_spot ? "false alerts" : "whole view", zone);
  }

  function row(offer) {
    const { number, rule, zone, unmarked } = offer;
    const [key] = Object.keys(RULES).filter((name) => name in rule);
    return html("div.offer", html("strong.number", number),
      html("div",
        html("p", `${placeOf(offer)}, ${RULES[key](rule[key])}.`),
        html("p.note", `This would have removed ${count(offer.false, "false alert")} and ${count(offer.real, "real one")}.`,
          unmarked > 0 && html("span.warning", ` It would also have removed ${count(unmarked, "alert")} that nobody has marked.`)),
        !zone && [html("p.note", "Add this to the hub's route for this camera:"), html("pre", `${key} = ${JSON.stringify(rule[key])}`)]),
      zone && html("button", { "aria-label": `Try rule ${number}`, onclick: () => take(offer) }, "Try it"));
  }

  function show(offers, alerts) {
    const numbered = offers.map((offer, index) => ({ ...offer, number: index + 1 })), drawn = numbered.filter(({ zone }) => zone);
    const removed = new Set(offers.flatMap((offer) => offer.numbers));
    showList(numbered);
    fill(shapes,
      drawn.map(({ zone }) => svg("polygon.spot", { points: points(zone.polygon) })),
      alerts.filter((alert) => removed.has(alert.number)).map((alert) => svg("g.removed", course(alert.latest))));
    fill(numbers, drawn.map(({ number, zone: { polygon: [[x, y]] } }, index) => {
      const stacked = drawn.slice(0, index).filter(({ zone }) => String(zone.polygon[0]) === String([x, y])).length;
      return html("strong.number", { style: { "--x": `${100 * x}%`, "--y": `${100 * y}%`, "--stacked": stacked } }, number);
    }));
  }

  return { element, layers: [shapes, numbers], show };
}

function placeOf({ name, zone, is_spot }) {
  if (name) return `In “${name}”`;
  if (!zone) return "Wherever it is";
  return is_spot ? "In the dotted box" : "Wherever no zone has other rules";
}
