// Shows the view that the address names, and tells it when the server has news.
//
// A view is a function of {name, query, memory, signal, showCount}. `name` is the device or the event in the address,
// `memory` is an object that comes back with the browser's Back button, `signal` aborts when the operator leaves, and
// `showCount` puts a number of new things in the tab's title. It returns its `element`, and may have a `cameras`, a
// `fleet` and a `history` function, each called at first and after every change.

import { alertView } from "./alert.js";
import { alertsView } from "./alerts.js";
import { api } from "./api.js";
import { cameraView } from "./camera.js";
import { ask, fill, html, sleep } from "./dom.js";
import { fleetView } from "./fleet.js";
import { currentMemory } from "./navigation.js";
import { planView } from "./plan.js";
import { tuningView } from "./tuning.js";
import { count, sentence, showAges } from "./words.js";

const LISTS = new Map([["fleet", fleetView], ["alerts", alertsView], ["plan", planView]]);
const DETAILS = new Map([["alerts", alertView], ["camera", cameraView], ["tuning", tuningView]]);
const POLL_MS = 700, HIDDEN_POLL_MS = 10000;
const AGEING_MS = 5000; // health goes stale without any news

const find = (selector) => document.querySelector(selector);
let view, memory, leaving, seen, polledAt = 0;

async function route() {
  const [path, query] = location.hash.slice(2).split("?");
  const [page, coded = ""] = path.split("/"), name = new URLSearchParams(`name=${coded}`).get("name");
  if (memory) memory.scroll = scrollY;
  memory = currentMemory();
  leaving?.abort();
  const { signal } = leaving = new AbortController();
  const title = [page !== "alerts" && name, page, "farwatch"].filter(Boolean).join(" · ");
  const showCount = (number) => { if (!signal.aborted) document.title = number ? `(${number}) ${title}` : title; };
  showCount(0);
  view = ((name ? DETAILS : LISTS).get(page) ?? fleetView)({ name, query: new URLSearchParams(query), memory, signal, showCount });
  seen = {};
  fill(find("main"), view.element);
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${LISTS.has(page) ? page : "fleet"}` ? "page" : null;
  }
  scrollTo(0, 0);
  await poll();
  if (!signal.aborted && memory.scroll) scrollTo(0, memory.scroll);
}

async function poll() {
  const [current, known] = [view, seen];
  polledAt = Date.now();
  showAges();
  try {
    const { broker, fault, skipped, changes } = await api("status");
    fill(find("#broker"), html("span.state", { "data-state": fault ? "no_signal" : "watching" }, broker));
    find("#skipped").hidden = !skipped.count;
    fill(find("#skipped summary"), `${count(skipped.count, "message")} skipped`);
    fill(find("#skipped p"), `The latest was ${skipped.latest}`);
    const done = new Set();
    for (const [subject, number] of Object.entries(changes)) {
      const stamp = `${number} ${Math.floor(Date.now() / AGEING_MS)}`, load = current[subject];
      if (known[subject] !== stamp && !done.has(load)) done.add(load), await load?.();
      known[subject] = stamp;
    }
    showFault(fault && `No link to the broker, so this page may be out of date. ${sentence(fault)} Trying again.`);
  } catch (error) {
    if (!error.isForPeople) reportError(error);
    if (current === view) showFault(explained(error));
  }
}

function explained({ isForPeople, isUnanswered, message }) {
  if (!isForPeople) return "This page has failed. Reload it.";
  return sentence(message) + (isUnanswered ? " What this page shows may be out of date." : "");
}

function logOut() {
  api("logout", {}).then(() => location.reload(), (error) => ask("You are still logged in", [sentence(error.message)]));
}

function showFault(text) {
  find("#fault").hidden = !text;
  if (text && find("#fault").textContent !== text) fill(find("#fault"), text);
  document.body.classList.toggle("out-of-date", Boolean(text));
}

history.scrollRestoration = "manual";
find("#logout")?.addEventListener("click", logOut);
addEventListener("hashchange", route);
await route();
for (;;) {
  await sleep(POLL_MS);
  if (!document.hidden || Date.now() - polledAt > HIDDEN_POLL_MS) await poll();
}
