// The threshold's controls, and which of the recent alerts a draft would have kept.

import { addressOf } from "./alert-card.js";
import { fill, html, liveList, svg } from "./dom.js";
import { course, overlay, target } from "./pictures.js";
import { clock, count, figure } from "./words.js";

export function thresholdPanel(onChange) {
  let value, saved, resting, usual, alerts = null, excuse = "Trying it on recent alerts…";
  // The slider is logarithmic in the threshold's distance from rest, since alerts span decades.
  const position = (score) => Math.log(Math.max(score - resting, 1e-9));
  const slider = html("input", { type: "range", step: "any", "aria-label": "Threshold slider", onchange: onChange });
  const number = html("input", { type: "number", step: "any", "aria-label": "Threshold" });
  const ticks = svg("svg.ticks"), verdict = html("p.verdict", { role: "status" }), courses = overlay();
  const thumbnails = html("div.thumbnails"), showThumbnails = liveList(thumbnails, thumbnail);

  slider.oninput = () => {
    const excess = Math.exp(slider.valueAsNumber);
    number.value = value = Number((resting + excess).toFixed(Math.max(0, 2 - Math.floor(Math.log10(excess)))));
    show();
  };
  number.oninput = () => { value = number.valueAsNumber; onChange(); };

  function placeSlider() {
    const marks = [usual, saved, ...(alerts ?? []).map((alert) => alert.kept_below ?? usual)].map(position);
    slider.min = Math.min(position(usual) - 2.3, position(value));
    slider.max = Math.max(Math.max(...marks) + 0.7, position(usual) + 2.3, position(value));
    slider.value = position(value);
  }

  function show() {
    const judged = (alerts ?? []).map((alert) => ({ ...alert, kept: alert.kept_below > value }));
    const percent = (score) => `${100 * (position(score) - slider.min) / (slider.max - slider.min)}%`;
    const kept = judged.filter((alert) => alert.kept), lost = judged.filter((alert) => alert.mark === "real" && !alert.kept);
    showThumbnails(judged);
    fill(courses, judged.map((alert) => svg("g", { class: !alert.kept && "dropped" }, course(alert.latest))));
    fill(ticks, judged.filter((alert) => alert.kept_below).map((alert) =>
      svg("line", { class: !alert.kept && "dropped", x1: percent(alert.kept_below), x2: percent(alert.kept_below), y2: "100%" })));
    if (!alerts) return fill(verdict, html("span.note", excuse));
    fill(verdict,
      alerts.length ? ["Keeps ", html("strong", kept.length), ` of ${count(alerts.length, "recent alert")}.`] : "No alerts to try it on yet.",
      lost.length > 0 && html("span.warning", ` Drops ${count(lost.length, "real one")}.`),
      value < saved && html("span.note", " A lower threshold also finds things that are not shown here."));
  }

  return {
    controls: [html("div.title", html("h2", "Threshold"), number), ticks, slider, verdict], courses, thumbnails,
    value: () => value,
    fault: () => (value > resting ? null : `The threshold must be above ${resting}.`),
    reset(start, threshold) {
      [saved, resting, usual] = [start.draft.threshold, start.resting, start.usual_threshold];
      number.value = value = threshold;
      placeSlider();
    },
    showAlerts(tried) {
      alerts = tried;
      if (!slider.matches(":active")) placeSlider();
      show();
    },
    /** The last figure was of another draft. */
    withdraw(cause) {
      [alerts, excuse] = [null, cause];
      show();
    },
  };
}

function thumbnail(alert) {
  const text = alert.kept_below === null ? "zone" : figure(alert.kept_below);
  return html("figure", { class: alert.kept ? "kept" : "dropped", title: clock(alert.time) },
    html("a", { href: addressOf(alert.latest.event) }, target(alert), alert.mark && html(`span.tag.${alert.mark}`, alert.mark)),
    html("figcaption", alert.kept ? "kept" : "dropped", html("span.note", text)));
}
