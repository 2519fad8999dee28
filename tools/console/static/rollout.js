// How far a camera's share of the fleet file has come.

import { api } from "./api.js";
import { ask, field, fill, html } from "./dom.js";
import { badge, sentence } from "./words.js";

const STAGES = {
  saved: ["Saved, not yet in force", "To roll it out, run:"],
  rolling_out: ["Rolling out", "To send it again, run:"],
  in_force: ["In force"],
  rolled_back: ["Rolled back", "Change it, or try it again with:"],
  refused: ["Refused by the camera", "When that is mended, run:"],
  unknown: ["Saved", "The broker cannot be asked whether it is in force. To roll it out, run:"],
};

export function rolloutPanel(device, onReverted) {
  let shown = null, turns = 0;
  const report = html("div"), key = html("input", { value: localStorage.key_file, placeholder: "the path of your key" });
  const keyField = html("div", { hidden: true }, field("Your key file, unless FARWATCH_KEY is set", key));
  key.oninput = () => { localStorage.key_file = key.value; load(); };

  const fault = html("p.error", { role: "alert" });
  const goBack = html("button", { hidden: true, onclick: revert }, "Go back to what is in force");

  async function revert() {
    const details = ["This camera's threshold and zones in the fleet file become those that it runs now. What was saved since is lost, with any new privacy zone."];
    if (!await ask("Go back to what is in force?", details, "Go back")) return;
    fill(fault);
    await api(`cameras/${device}/revert`, {}).then(onReverted).catch((error) => fill(fault, sentence(error.message)));
    await load();
  }

  async function load() {
    const turn = ++turns;
    const state = await api(`cameras/${device}/rollout?${new URLSearchParams({ key: key.value })}`).catch(({ message }) => ({ message }));
    if (turn !== turns || shown === (shown = JSON.stringify(state))) return;
    goBack.hidden = !state.can_revert;
    keyField.hidden = !state.command || state.knows_key;
    fill(report, state.message ? html("p.error", sentence(state.message)) : describe(state));
  }

  return { element: html("div.rollout", report, keyField, html("p", goBack), fault), load };
}

function describe({ stage, reason, warnings, changes, command }) {
  const text = (value) => (value === null ? "unset" : JSON.stringify(value).replaceAll(",", ", "));
  const [title, advice] = STAGES[stage];
  return [
    html("h2", badge(stage, title)),
    [reason, ...warnings].filter(Boolean).map((warning) => html("p.warning", sentence(warning))),
    stage === "in_force" && html("p", "The camera runs what the fleet file says."),
    command && [html("p", advice), html("pre", command)],
    html("ul", changes.map(([name, old, value, layer]) =>
      html("li", html("code", name), value !== null && html("span.note", ` from ${layer}`), html("div", `${text(old)} → ${text(value)}`)))),
  ];
}
