// A camera's threshold and zones, tried on its recent alerts and saved to the fleet file.

import { api } from "./api.js";
import { backdrop } from "./backdrop.js";
import { ask, fill, html } from "./dom.js";
import { cameraHeading } from "./heading.js";
import { offerList } from "./offers.js";
import { rolloutPanel } from "./rollout.js";
import { thresholdPanel } from "./threshold.js";
import { TIME_ZONE_QUERY, sentence } from "./words.js";
import { zoneEditor } from "./zones.js";

const SAVE_LIMIT_S = 60; // it may have to count a camera's stored pictures

/** By device, the edits that were left for another view. */
const unsaved = new Map();
addEventListener("beforeunload", (leaving) => unsaved.size && leaving.preventDefault());

export function tuningView({ name: device, signal }) {
  const heading = cameraHeading(device, "Tuning"), body = html("div");
  let tuner = null;

  async function load() {
    const askedAt = performance.now();
    const [start, zonesInForce] = await Promise.all([api(`cameras/${device}/tuning`), api(`cameras/${device}/zones`), heading.load()]);
    if (signal.aborted) return;
    tuner ??= tuning(device, start, body, signal);
    await tuner.follow(start, zonesInForce, askedAt);
  }

  return { element: [heading.element, body], cameras: load, fleet: load, history: () => tuner?.preview() };
}

const itemsOf = ({ zones }) => Object.entries(structuredClone(zones)).map(([name, zone]) => ({ name, oldName: name, zone }));

/** What differs between two drafts, in words. Every zone has its keys in the server's order. */
function differences(one, other) {
  const differs = (key) => JSON.stringify(one.zones[key]) !== JSON.stringify(other.zones[key]);
  const zones = Object.keys({ ...one.zones, ...other.zones }).filter(differs).map((name) => `the zone “${name}”`);
  return one.threshold === other.threshold && one.profile === other.profile ? zones : ["the threshold", ...zones];
}

function tuning(device, start, body, signal) {
  let base, inFile = start, savedAt = 0, turns = 0, refusal = null, isInDoubt = false;
  const { obstacle } = start, rollout = !obstacle && rolloutPanel(device, reload);
  const stage = html("div.stage"), picture = backdrop(device, stage, signal);
  const editor = zoneEditor(stage, start, changed, signal), offers = offerList(editor), threshold = thresholdPanel(changed);
  const save = html("button.primary", { onclick: write }, "Save to the fleet file");
  const discard = html("button", { onclick: () => adopt(inFile) }, "Discard");
  const fault = html("p.error.fault", { role: "alert" }), overtaken = html("p.warning.overtaken"), outcome = html("div.outcome");

  const draft = () => ({ profile: base.profile, threshold: threshold.value(), zones: Object.fromEntries(editor.items().map(({ name, zone }) => [name, zone])) });
  const isChanged = () => differences(base, draft()).length > 0 || editor.items().length !== Object.keys(base.zones).length;
  const ownFault = () => threshold.fault() ?? editor.fault();
  const edit = () => {
    const renamed = editor.items().filter(({ name, oldName }) => oldName && oldName !== name);
    return { base, draft: draft(), renames: Object.fromEntries(renamed.map(({ name, oldName }) => [oldName, name])) };
  };

  function adopt(fresh, left = {}) {
    [inFile, base, isInDoubt] = [fresh, left.base ?? fresh.draft, false];
    threshold.reset(fresh, left.threshold ?? base.threshold);
    editor.reset(left.items ?? itemsOf(base), left.drawing);
    changed();
  }

  /** Takes what the file says now, unless that would lose an edit. An answer from before the last save is out of date. */
  async function follow(fresh, zonesInForce, askedAt) {
    picture.usePrivacyOf(zonesInForce);
    if (askedAt < savedAt || body.inert) return;
    inFile = fresh;
    const missing = differences(fresh.draft, draft()), wasInDoubt = isInDoubt;
    const hasAllMine = !differences(base, draft()).some((part) => missing.includes(part));
    if (differences(base, fresh.draft).length && hasAllMine) {
      adopt(fresh, { drawing: editor.drawing() });
      fill(outcome, html("p.note", wasInDoubt ? "It was saved." : "The config has changed, and this page shows it as it is now."));
    } else if (wasInDoubt) refusal = "The fleet file does not have this change yet. Save it again.";
    showButtons();
    await rollout.load?.();
  }

  async function reload() {
    savedAt = performance.now();
    adopt(await api(`cameras/${device}/tuning`));
  }

  function changed() {
    refusal = null;
    fill(outcome);
    if (isChanged() || editor.drawing()?.length) unsaved.set(device, { base, threshold: threshold.value(), items: editor.items(), drawing: editor.drawing() });
    else unsaved.delete(device);
    showButtons();
    preview();
  }

  function showButtons() {
    const theirs = differences(base, inFile.draft), unfinished = editor.drawing()?.length > 0 && "Finish or cancel the zone that you are drawing.";
    discard.hidden = !isChanged();
    save.disabled = !isChanged() || Boolean(ownFault() ?? unfinished);
    if (rollout) rollout.element.classList.toggle("superseded", isChanged());
    fill(fault, ownFault() ?? refusal ?? (isChanged() && unfinished));
    fill(overtaken, theirs.length > 0 && `Someone else has changed ${theirs.join(" and ")}. That shows here once you save or discard.`);
  }

  async function preview() {
    const turn = ++turns;
    if (ownFault()) return withdrawPreview("No preview until that is mended.");
    const answer = await api(`cameras/${device}/preview?${TIME_ZONE_QUERY}`, edit()).catch((error) => ({ error }));
    if (turn !== turns) return;
    if (answer.error) {
      if (answer.error.status !== 400) return withdrawPreview(`No preview. ${sentence(answer.error.message)}`);
      refusal = sentence(answer.error.message);
      showButtons();
      return withdrawPreview("No preview until that is mended.");
    }
    if (obstacle && answer.toml && outcome.lastChild?.textContent !== answer.toml) fill(outcome, html("p", "For the camera's own config:"), html("pre", answer.toml));
    picture.useAlerts(answer.alerts);
    threshold.showAlerts(answer.alerts);
    offers.show(answer.offers, answer.alerts);
  }

  function withdrawPreview(cause) {
    threshold.withdraw(cause);
    offers.show([], []);
  }

  /** The page is inert meanwhile, since the answer replaces what it holds. */
  async function write() {
    const send = (confirmed) => api(`cameras/${device}/save`, { ...edit(), confirmed }, { limitS: SAVE_LIMIT_S });
    body.inert = true;
    try {
      let answer = await send(false);
      if (answer.questions) answer = await ask("Change the privacy zones?", answer.questions, "Save anyway") && await send(true);
      if (answer) adopt(answer), await rollout.load();
      if (answer.merged) fill(outcome, html("p.warning", "The file had changed since this page was opened. Both changes are kept, and shown here."));
    } catch (error) {
      const advice = error.status === 409 ? " Undo that part, or give a new zone another name, or discard your changes to see theirs." : "";
      isInDoubt = error.isUnanswered;
      refusal = `${isInDoubt ? "It may have been saved: this page will find out." : "Not saved."} ${sentence(error.message)}${advice}`;
      showButtons();
    }
    [body.inert, savedAt] = [false, performance.now()];
  }

  fill(stage, picture.element, editor.layers[0], threshold.courses, offers.layers, editor.layers[1]);
  fill(body, html("div.split.tuning",
    html("div", stage, editor.toolbar, offers.element, picture.caption),
    html("aside",
      editor.form, threshold.controls,
      html("p.buttons", obstacle ? html("span.note", obstacle) : save, discard), fault, overtaken, outcome, rollout.element),
    threshold.thumbnails));
  adopt(start, unsaved.get(device));
  return { preview, follow };
}
