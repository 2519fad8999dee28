// Shows the view that the address names, and tells it when the server has news.
//
// A view is a function of {device, query, signal}. It returns its `element`, and may have a `cameras` and a `history`
// function, each called at first and after every change. `signal` aborts when the operator leaves the view.

import { alertsView } from "./alerts.js";
import { cameraView } from "./camera.js";
import { api, fill, html, sleep } from "./dom.js";
import { fleetView } from "./fleet.js";
import { tuningView } from "./tuning.js";
import { count, sentence } from "./words.js";

const VIEWS = new Map([["fleet", fleetView], ["alerts", alertsView], ["camera", cameraView], ["tuning", tuningView]]);
const POLL_MS = 700;
const AGEING_MS = 20000; // "2 min ago" goes stale without any news

const find = (selector) => document.querySelector(selector);
let view, leaving, seen;

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [name, device] = path.split("/");
  leaving?.abort();
  leaving = new AbortController();
  view = (VIEWS.get(name) ?? fleetView)({ device, query: new URLSearchParams(query), signal: leaving.signal });
  seen = {};
  fill(find("main"), view.element);
  document.title = [device, VIEWS.has(name) && name, "farwatch"].filter(Boolean).join(" · ");
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = (link.hash === "#/alerts") === (name === "alerts") ? "page" : null;
  }
  poll();
}

async function poll() {
  const [current, known] = [view, seen];
  try {
    const { broker, fault, skipped, changes } = await api("status");
    showFault(fault && `No link to the broker, so this page may be out of date. ${sentence(fault)} Trying again.`);
    fill(find("#broker"), html("span.state", { "data-state": fault ? "no_signal" : "watching" }, broker));
    find("#skipped").hidden = !skipped.count;
    fill(find("#skipped summary"), `${count(skipped.count, "message")} skipped`);
    fill(find("#skipped p"), `The latest was ${skipped.latest}`);
    for (const [subject, number] of Object.entries(changes)) {
      const stamp = `${number} ${Math.floor(Date.now() / AGEING_MS)}`;
      if (known[subject] !== stamp) await current[subject]?.();
      known[subject] = stamp;
    }
  } catch (error) {
    showFault(error instanceof TypeError ? "The console is not running. Trying again." : sentence(error.message));
  }
}

function showFault(text) {
  find("#fault").hidden = !text;
  if (text && find("#fault").textContent !== text) fill(find("#fault"), text);
  document.body.classList.toggle("stale", Boolean(text));
}

find("#logout")?.addEventListener("click", () => api("logout", {}).then(() => location.reload()));
addEventListener("hashchange", route);
route();
for (;;) {
  await sleep(POLL_MS);
  if (!document.hidden) await poll();
}
