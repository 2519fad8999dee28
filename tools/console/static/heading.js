// The top of a camera's pages.

import { api } from "./api.js";
import { fill, html } from "./dom.js";
import { badge, figure, joined, remarks } from "./words.js";

export function cameraHeading(device, page) {
  const state = html("span.summary");
  const tabs = [["Live", `#/camera/${device}`], ["Tuning", `#/tuning/${device}`], ["Alerts", `#/alerts?device=${device}`]];
  const nav = html("nav", tabs.map(([text, href]) => html("a", { href, "aria-current": text === page && "page" }, text)));
  return {
    element: html("div.title", html("h1", device), state, nav),
    async load() {
      const camera = await api(`cameras/${device}`);
      const notes = remarks(camera);
      const facts = [
        camera.fps != null && `${figure(camera.fps)} frames/s`,
        camera.temperature_c != null && `${Math.round(camera.temperature_c)} °C`,
        camera.config?.revision && `revision ${camera.config.revision}`,
      ];
      fill(state, badge(camera.condition), html("span.note", joined(facts.concat(notes.length ? html("span", notes) : []))));
    },
  };
}
