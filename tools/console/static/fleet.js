// Every camera, those in trouble first.

import { api, html, liveList } from "./dom.js";
import { STATES, ago, badge, clock, figure, remarks } from "./words.js";

const PAGE = 200;

export function fleetView() {
  let cameras = [], chosen = null, limit = PAGE;
  const search = html("input", { type: "search", placeholder: "Find a camera", "aria-label": "Find a camera", oninput: show });
  const tiles = STATES.toReversed().map((state) =>
    html("button.tile", { value: state, onclick: () => choose(state) }, html("strong"), badge(state)));
  const rows = html("tbody"), showRows = liveList(rows, row);
  const empty = html("p.empty", { hidden: true });
  const more = html("button", { hidden: true, onclick: () => { limit = Infinity; show(); } });
  const heads = ["Camera", "State", "Frames/s", "Config", "Last alert", "Remarks"].map((text) => html("th", text));

  function choose(state) {
    chosen = chosen === state ? null : state;
    show();
  }

  function show() {
    for (const tile of tiles) {
      const number = cameras.filter((camera) => camera.state === tile.value).length;
      tile.firstChild.textContent = number.toLocaleString();
      tile.ariaPressed = tile.value === chosen;
      tile.classList.toggle("none", !number);
    }
    const text = search.value.trim().toLowerCase();
    const found = cameras.filter(({ device, state }) => device.toLowerCase().includes(text) && state === (chosen ?? state));
    showRows(found.slice(0, limit).map((camera) => ({ ...camera, age: camera.last_alert && ago(camera.last_alert) })));
    more.hidden = found.length <= limit;
    more.textContent = `Show all ${found.length.toLocaleString()}`;
    empty.hidden = found.length > 0;
    empty.textContent = cameras.length ? "No camera matches." : "No camera has spoken to this broker yet.";
  }

  async function load() {
    const rank = (camera) => STATES.indexOf(camera.state);
    cameras = (await api("cameras")).sort((one, other) => rank(one) - rank(other));
    show();
  }

  const table = html("table.fleet", html("thead", html("tr", heads)), rows);
  return {
    element: [html("div.title", html("h1", "Fleet"), search), html("div.tiles", tiles), table, empty, more],
    cameras: load,
    history: load,
  };
}

function row(camera) {
  const { device, state, fps, config, last_alert, age } = camera;
  return html("tr",
    html("td", html("a", { href: `#/camera/${device}` }, device)),
    html("td", badge(state)),
    html("td", { "data-unit": "frames/s" }, fps != null && figure(fps)),
    html("td", config?.revision != null && (config.revision ? `revision ${config.revision}` : "own file")),
    html("td", age ? html("a", { href: `#/alerts?device=${device}`, title: clock(last_alert) }, age) : null),
    html("td.note", remarks(camera)));
}
