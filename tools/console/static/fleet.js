// Every camera, those in trouble first.

import { api } from "./api.js";
import { ask, fill, html, liveList } from "./dom.js";
import { CONDITIONS, age, badge, figure, remarks, sentence } from "./words.js";

const PAGE = 200;
const HEADS = ["Camera", "State", "Frames/s", "Config", "Last alert", "False alerts a day", "Remarks"];

export function fleetView({ memory }) {
  let cameras = [];
  const search = html("input", { type: "search", placeholder: "Find a camera", "aria-label": "Find a camera", value: memory.text, oninput: show });
  const tiles = CONDITIONS.map((condition) =>
    html("button.tile", { value: condition, hidden: true, onclick: () => choose(condition) }, html("strong"), badge(condition)));
  const rows = html("tbody"), showRows = liveList(rows, (camera) => row(camera, forget));
  const empty = html("p.empty", { hidden: true }), fault = html("p.error", { role: "alert" });
  const more = html("button", { hidden: true, onclick: () => { memory.limit = Infinity; show(); } });

  function choose(condition) {
    memory.chosen = memory.chosen === condition ? null : condition;
    show();
  }

  function show() {
    const { chosen, limit = PAGE } = memory, text = (memory.text = search.value).trim().toLowerCase();
    for (const tile of tiles) {
      const number = cameras.filter((camera) => camera.condition === tile.value).length;
      tile.firstChild.textContent = number.toLocaleString();
      tile.ariaPressed = tile.value === chosen;
      tile.hidden = !number && ![chosen, "watching"].includes(tile.value);
    }
    const found = cameras.filter(({ device, condition }) => device.toLowerCase().includes(text) && condition === (chosen ?? condition));
    showRows(found.slice(0, limit));
    more.hidden = found.length <= limit;
    more.textContent = `Show all ${found.length.toLocaleString()}`;
    empty.hidden = found.length > 0;
    empty.textContent = cameras.length ? "No camera matches." : "No camera has spoken to this broker yet.";
  }

  async function load() {
    const rank = (camera) => CONDITIONS.indexOf(camera.condition);
    cameras = (await api("cameras")).sort((one, other) => rank(one) - rank(other));
    show();
  }

  async function forget(device) {
    if (!await ask(`Forget ${device}?`, ["It leaves this list until it reports again. Its alerts stay."], "Forget it")) return;
    await api(`cameras/${device}/forget`, {}).then(() => (fill(fault), load()), (error) => fill(fault, sentence(error.message)));
  }

  const table = html("table.fleet", html("thead", html("tr", HEADS.map((text) => html("th", text)))), rows);
  return {
    element: [html("div.title", html("h1", "Fleet"), search), html("div.tiles", tiles), fault, table, empty, more],
    cameras: load,
    history: load,
  };
}

function row(camera, forget) {
  const { device, state, condition, fps, config, last_alert, false_per_day, unreviewed, in_file } = camera;
  const alerts = (mark, ...text) => html("a", { href: `#/alerts?device=${device}${mark && `&mark=${mark}`}` }, text);
  const isGone = ["offline", "stale"].includes(state) && !in_file;
  const isUnjudged = unreviewed > 0 && !false_per_day; // 0 would flatter a camera whose alerts nobody has looked at
  return html("tr",
    html("td", html("a", { href: `#/camera/${device}` }, device)),
    html("td", badge(condition)),
    html("td", { "data-unit": "frames/s" }, fps != null && figure(fps)),
    html("td", config?.revision != null && (config.revision ? `revision ${config.revision}` : "own file")),
    html("td", { "data-label": "last alert" }, last_alert && alerts("", age(last_alert))),
    html("td.rate", { title: "Marked as false, over the last 7 days" }, last_alert && [
      !isUnjudged && alerts("false", html("span", { "data-unit": "false a day" }, figure(false_per_day))),
      unreviewed > 0 && alerts("none", html("span.note", `${unreviewed.toLocaleString()} to review`)),
    ]),
    html("td.note", remarks(camera), isGone && html("button", { onclick: () => forget(device) }, "Forget")));
}
