// A camera's threshold and zones, tried on its recent alerts and saved to the fleet file.

import { addressOf } from "./alert-card.js";
import { api, ask, fill, html, liveList, svg } from "./dom.js";
import { cameraHeading } from "./heading.js";
import { course, overlay, points, target, wholeView } from "./pictures.js";
import { rolloutPanel } from "./rollout.js";
import { clock, count, figure, sentence } from "./words.js";
import { zoneEditor } from "./zones.js";

/** By device, the edits that were left for another view. */
const unsaved = new Map();
addEventListener("beforeunload", (leaving) => unsaved.size && leaving.preventDefault());

export function tuningView({ name: device, signal }) {
  const heading = cameraHeading(device, "Tuning"), body = html("div");
  let tuner = null;
  api(`cameras/${device}/tuning`).then(
    (start) => { tuner = !signal.aborted && tuning(device, start, body, signal); },
    (error) => fill(body, html("p.empty", sentence(error.message))));
  return {
    element: [heading.element, body],
    cameras: () => Promise.all([heading.load(), tuner?.followRollout?.()]),
    history: () => tuner?.preview?.(),
  };
}

const itemsOf = ({ zones }) => Object.entries(structuredClone(zones)).map(([name, zone]) => ({ name, oldName: name, zone }));

function tuning(device, start, body, signal) {
  let base, threshold, alerts = [], asked = 0, live = false, refusal = null;
  const { obstacle } = start, rollout = !obstacle && rolloutPanel(device);
  const backdrop = html("div", html("div.blank")), courses = overlay(), offered = overlay();
  const stage = html("div.stage"), caption = html("p.note"), editor = zoneEditor(stage, changed, signal);
  fill(stage, backdrop, editor.layers[0], courses, offered, editor.layers[1]);

  // The slider is logarithmic in the threshold's distance from rest, since alerts span decades.
  const position = (score) => Math.log(Math.max(score - start.resting, 1e-9));
  const slider = html("input", { type: "range", step: "any", "aria-label": "Threshold slider", onchange: changed });
  const number = html("input", { type: "number", step: "any", "aria-label": "Threshold" });
  const ticks = svg("svg.ticks"), verdict = html("p.verdict", { role: "status" });
  const thumbnails = html("div.thumbnails"), showThumbnails = liveList(thumbnails, thumbnail);
  const offers = html("div"), showOffers = liveList(offers, offer);
  const save = html("button.primary", { onclick: write }, "Save to the fleet file");
  const discard = html("button", { onclick: () => api(`cameras/${device}/tuning`).then(adopt, fail) }, "Discard");
  const fault = html("p.error.fault", { role: "alert" }), outcome = html("div.outcome");

  const isKept = (alert) => alert.kept_below > threshold;
  const isChanged = () => JSON.stringify([threshold, editor.items()]) !== JSON.stringify([base.threshold, itemsOf(base)]);
  const ownFault = () => (threshold > start.resting ? editor.fault() : `The threshold must be above ${start.resting}.`);
  const edit = () => ({
    base,
    draft: { profile: base.profile, threshold, zones: Object.fromEntries(editor.items().map(({ name, zone }) => [name, zone])) },
    renames: Object.fromEntries(editor.items().filter(({ name, oldName }) => oldName && oldName !== name).map(({ name, oldName }) => [oldName, name])),
  });

  slider.oninput = () => {
    const excess = Math.exp(slider.valueAsNumber);
    number.value = threshold = Number((start.resting + excess).toFixed(Math.max(0, 2 - Math.floor(Math.log10(excess)))));
    showVerdicts();
  };
  number.oninput = () => { threshold = number.valueAsNumber; changed(); };

  function adopt(fresh, left = { base: fresh.draft, threshold: fresh.draft.threshold, items: itemsOf(fresh.draft) }) {
    [start, base] = [fresh, left.base];
    number.value = threshold = left.threshold;
    editor.reset(left.items);
    changed();
  }

  function changed() {
    refusal = null;
    fill(outcome);
    if (isChanged()) unsaved.set(device, { base, threshold, items: editor.items() });
    else unsaved.delete(device);
    showButtons();
    preview();
  }

  function showButtons() {
    discard.hidden = !isChanged();
    save.disabled = !isChanged() || Boolean(ownFault());
    if (rollout) rollout.element.classList.toggle("superseded", isChanged());
    fill(fault, ownFault() ?? refusal);
  }

  function fail(error, lead = "") {
    const advice = error.status === 409 ? " Undo that part, or give a new zone another name, or discard your changes to see theirs." : "";
    refusal = `${lead}${sentence(error.message)}${advice}`;
    showButtons();
  }

  async function preview() {
    const turn = ++asked, answer = !ownFault() && await api(`cameras/${device}/preview`, edit()).catch((error) => ({ error }));
    if (turn !== asked || !answer) return;
    if (answer.error) return answer.error.status === 400 && fail(answer.error);
    alerts = answer.alerts;
    if (obstacle && outcome.lastChild?.textContent !== answer.toml) fill(outcome, answer.toml && [html("p", "For the camera's own config:"), html("pre", answer.toml)]);
    const pictured = !live && alerts.find(wholeView);
    if (pictured) showBackdrop(wholeView(pictured), pictured.view);
    if (!slider.matches(":active")) placeSlider();
    fill(offered, answer.spots.map(({ polygon }) => svg("polygon.spot", { points: points(polygon) })));
    showOffers(answer.spots);
    showVerdicts();
  }

  function offer(spot) {
    return html("p.offer",
      html("span", `${count(spot.false, "false alert")} gather in a dotted box.`, spot.real > 0 && html("span.warning", ` So did ${count(spot.real, "real one")}.`)),
      html("button", { onclick: () => editor.add("false alerts", { polygon: spot.polygon, ignore: true }) }, "Ignore that spot"));
  }

  function placeSlider() {
    const usual = start.usual_threshold, marks = [usual, base.threshold, ...alerts.map((alert) => alert.kept_below ?? usual)].map(position);
    slider.min = Math.min(position(usual) - 2.3, position(threshold));
    slider.max = Math.max(Math.max(...marks) + 0.7, position(usual) + 2.3, position(threshold));
    slider.value = position(threshold);
  }

  function showVerdicts() {
    const judged = alerts.map((alert) => ({ ...alert, kept: isKept(alert) }));
    const percent = (score) => `${100 * (position(score) - slider.min) / (slider.max - slider.min)}%`;
    const lost = judged.filter(({ mark, kept }) => mark === "real" && !kept).length;
    showThumbnails(judged);
    fill(courses, judged.map(({ latest, kept }) => svg("g", { class: !kept && "dropped" }, course(latest))));
    fill(ticks, judged.filter((alert) => alert.kept_below).map(({ kept_below, kept }) =>
      svg("line", { class: !kept && "dropped", x1: percent(kept_below), x2: percent(kept_below), y2: "100%" })));
    fill(verdict,
      alerts.length ? ["Keeps ", html("strong", alerts.filter(isKept).length), ` of ${count(alerts.length, "recent alert")}.`] : "No alerts to try it on yet.",
      lost > 0 && html("span.warning", ` Drops ${count(lost, "real one")}.`),
      threshold < base.threshold && html("span.note", " A lower threshold also finds things that are not shown here."));
  }

  /** The page is inert meanwhile, since the answer replaces what it holds. */
  async function write() {
    if (ownFault()) return showButtons();
    const send = (confirmed) => api(`cameras/${device}/save`, { ...edit(), confirmed });
    body.inert = true;
    try {
      let answer = await send(false);
      if (answer.questions) answer = await ask("Change a privacy zone?", answer.questions, "Save anyway") && await send(true);
      if (answer) adopt(answer), await rollout.load();
      if (answer.merged) fill(outcome, html("p.warning", "The file had changed since this page was opened. Both changes are kept, and shown here."));
    } catch (error) {
      fail(error, "Not saved. ");
    }
    body.inert = false;
  }

  function showBackdrop(picture, size) {
    fill(backdrop, picture);
    stage.style.setProperty("--aspect", size.join("/"));
  }

  async function look() {
    try {
      const { jpeg, frame_size } = await api(`cameras/${device}/picture`, {}, signal);
      live = true;
      showBackdrop(html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The camera's view", draggable: "false" }), frame_size);
      fill(caption);
    } catch (error) {
      fill(caption, `No live picture. ${sentence(error.message)} The latest alert's stands in, if there is one. `, html("button", { onclick: look }, "Ask again"));
    }
  }

  fill(body, html("div.split.tuning",
    html("div", stage, editor.toolbar, offers, caption),
    html("aside",
      editor.form, html("div.title", html("h2", "Threshold"), number), ticks, slider, verdict,
      html("p.buttons", obstacle ? html("span.note", obstacle) : save, discard), fault, outcome, rollout.element),
    thumbnails));
  adopt(start, unsaved.get(device));
  look();
  rollout.load?.();
  return { preview, followRollout: rollout.load };
}

function thumbnail(alert) {
  const text = alert.kept_below === null ? "zone" : figure(alert.kept_below);
  return html("figure", { class: alert.kept ? "kept" : "dropped", title: clock(alert.time) },
    html("a", { href: addressOf(alert.latest.event) }, target(alert), alert.mark && html(`span.tag.${alert.mark}`, alert.mark)),
    html("figcaption", alert.kept ? "kept" : "dropped", html("span.note", text)));
}
