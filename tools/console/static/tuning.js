// A camera's threshold and zones, tried on its recent alerts and saved to the fleet file.

import { api, fill, html, liveList, svg } from "./dom.js";
import { cameraHeading } from "./heading.js";
import { course, overlay, target, wholeView } from "./pictures.js";
import { clock, count, figure, sentence } from "./words.js";
import { zoneEditor } from "./zones.js";

const ACTIONS = { none: "The camera already runs this.", wait: "This is on its way to the camera.", send: "To roll it out, run:", blocked: "Rolling it out needs --force:" };

/** By device, the edits that were left for another view. */
const unsaved = new Map();
addEventListener("beforeunload", (leaving) => unsaved.size && leaving.preventDefault());

export function tuningView({ device, signal }) {
  const heading = cameraHeading(device, "Tuning"), body = html("div");
  let tuner = null;
  api(`cameras/${device}/tuning`).then(
    (start) => { tuner = tuning(device, start, body, signal); },
    (error) => fill(body, html("p.empty", sentence(error.message))));
  return { element: [heading.element, body], cameras: heading.load, history: () => tuner?.preview() };
}

function tuning(device, { draft: base, resting, usual_threshold, obstacle }, body, signal) {
  base = unsaved.get(device)?.base ?? base;
  const first = structuredClone(unsaved.get(device)?.draft ?? base), zones = new Map(Object.entries(first.zones));
  let threshold = first.threshold, alerts = [], asked = 0, live = false, valid = true;
  const draft = () => ({ profile: base.profile, threshold, zones: Object.fromEntries(zones) });
  const isChanged = () => JSON.stringify(draft()) !== JSON.stringify({ ...draft(), ...base });
  const isKept = (alert) => alert.kept_below > threshold;

  const backdrop = html("div", html("div.blank")), courses = overlay(), stage = html("div.stage"), caption = html("p.note");
  const editor = zoneEditor(stage, zones, changed, signal);
  fill(stage, backdrop, editor.layers[0], courses, editor.layers[1]);

  // The slider is logarithmic in the threshold's distance from rest, since alerts span decades.
  const position = (score) => Math.log(Math.max(score - resting, 1e-9));
  const slider = html("input", { type: "range", step: "any", "aria-label": "Threshold slider", onchange: changed });
  const number = html("input", { type: "number", step: "any", required: true, "aria-label": "Threshold", value: threshold });
  const ticks = svg("svg.ticks"), verdict = html("p", { role: "status" });
  const thumbnails = html("div.thumbnails"), showThumbnails = liveList(thumbnails, thumbnail);
  const save = html("button.primary", { onclick: write, disabled: true }, "Save to the fleet file");
  const discard = html("button", { hidden: true, onclick: () => { unsaved.delete(device); dispatchEvent(new Event("hashchange")); } }, "Discard");
  const fault = html("p.error", { role: "alert" }), outcome = html("div.plan");

  slider.oninput = () => {
    const excess = Math.exp(slider.valueAsNumber);
    number.value = threshold = Number((resting + excess).toFixed(Math.max(0, 2 - Math.floor(Math.log10(excess)))));
    showVerdicts();
  };
  number.onchange = () => {
    if (number.reportValidity()) threshold = number.valueAsNumber, changed();
  };

  function changed() {
    fill(outcome);
    noteChanges();
    preview();
  }

  function noteChanges() {
    if (isChanged()) unsaved.set(device, { base, draft: draft() });
    else unsaved.delete(device);
    discard.hidden = !isChanged();
    save.disabled = !valid || !isChanged();
  }

  async function preview() {
    const turn = ++asked;
    const answer = await api(`cameras/${device}/preview`, { base, draft: draft() }).catch((error) => ({ error }));
    if (turn !== asked || signal.aborted) return;
    if (answer.error || !valid) fill(fault, answer.error && sentence(answer.error.message));
    valid = !answer.error;
    noteChanges();
    alerts = answer.alerts ?? alerts;
    if (obstacle) fill(outcome, answer.toml && [html("p", "For the camera's own config:"), html("pre", answer.toml)]);
    if (!live) fill(backdrop, alerts.map(wholeView).find(Boolean) ?? html("div.blank"));
    if (!slider.matches(":active")) placeSlider();
    showVerdicts();
  }

  function placeSlider() {
    const marks = [usual_threshold, base.threshold, ...alerts.map((alert) => alert.kept_below ?? usual_threshold)].map(position);
    slider.min = Math.min(position(usual_threshold) - 2.3, position(threshold));
    slider.max = Math.max(Math.max(...marks) + 0.7, position(usual_threshold) + 2.3, position(threshold));
    slider.value = position(threshold);
  }

  function showVerdicts() {
    const judged = alerts.map((alert) => ({ ...alert, kept: isKept(alert) }));
    const percent = (score) => `${100 * (position(score) - slider.min) / (slider.max - slider.min)}%`;
    showThumbnails(judged);
    fill(courses, judged.map(({ latest, kept }) => svg("g", { class: !kept && "dropped" }, course(latest))));
    fill(ticks, judged.filter((alert) => alert.kept_below).map(({ kept_below, kept }) =>
      svg("line", { class: !kept && "dropped", x1: percent(kept_below), x2: percent(kept_below), y2: "100%" })));
    fill(verdict,
      alerts.length ? ["Keeps ", html("strong", alerts.filter(isKept).length), ` of ${count(alerts.length, "recent alert")}.`] : "No alerts to try it on yet.",
      threshold < base.threshold && html("span.note", " A lower threshold also finds things that are not shown here."));
  }

  async function write() {
    const saved = structuredClone(draft());
    save.disabled = true;
    try {
      const { plan, command } = await api(`cameras/${device}/save`, { base, draft: saved });
      base = saved;
      fill(fault);
      fill(outcome, planOf(plan, command));
    } catch (error) {
      fill(fault, `Not saved. ${sentence(error.message)}`);
    }
    noteChanges();
  }

  api(`cameras/${device}/picture`, {}).then(
    ({ jpeg }) => { live = true; fill(backdrop, html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The camera's view" })); },
    (error) => fill(caption, `No live picture: ${error.message}. The latest alert's stands in, if there is one.`));
  fill(body, html("div.split.tuning",
    html("div", stage, caption),
    html("aside",
      html("div.title", html("h2", "Threshold"), number), ticks, slider, verdict,
      html("h2", "Zones"), editor.panel, fault, html("p.buttons", obstacle ? html("span.note", obstacle) : save, discard), outcome),
    thumbnails));
  preview();
  return { preview };
}

function thumbnail(alert) {
  const text = alert.kept_below === null ? "zone" : figure(alert.kept_below);
  return html("figure", { class: alert.kept ? "kept" : "dropped", title: clock(alert.time) },
    target(alert), html("figcaption", alert.kept ? "kept" : "dropped", html("span.note", text)));
}

function planOf({ action, changes, warnings, reason }, command) {
  const text = (value) => (value === null ? "unset" : JSON.stringify(value).replaceAll(",", ", "));
  return [
    html("h2", "Saved. The plan:"),
    html("ul", changes.map(([key, old, value, layer]) =>
      html("li", html("code", key), html("span.note", ` from ${layer}`), html("div", `${text(old)} → ${text(value)}`)))),
    [reason, ...warnings].filter(Boolean).map((warning) => html("p.warning", sentence(warning))),
    html("p", ACTIONS[action]),
    ["send", "blocked"].includes(action) && html("pre", command),
  ];
}
