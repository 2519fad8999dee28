// The history, newest first. A page keeps its entries while someone reads it, and new ones wait behind a button.

import { dated, entryOf } from "./alert-card.js";
import { api, html, idleMs, liveList } from "./dom.js";
import { asked, changedQuery, filterBar } from "./filters.js";
import { keyHints, review, setMark } from "./review.js";

const PAGE = 30, MOST_COUNTED = 99;
const UNATTENDED_MS = 30000;

export function alertsView({ query, memory, signal }) {
  let entries = [], turns = 0, latest;
  const list = html("div.alerts"), showList = liveList(list, (entry) => entryOf(entry, { onMark: mark, query: entry.query }));
  const empty = html("p.empty", { hidden: true });
  const news = html("button.primary.news", { hidden: true, onclick: () => startAfresh().then(() => scrollTo(0, 0)) });
  const [newest, older] = ["Newest", "Older"].map((text) => html("a.button", { hidden: true }, text));
  const csv = html("a.button", { download: true }, "Export CSV");
  const filters = filterBar("alerts", query, (changed) => { query = changed; startAfresh(); });

  const alerts = () => entries.filter((entry) => entry.kind === "alert");
  const cardOf = (alert) => list.querySelector(`[data-number="${alert.number}"]`);

  function startAfresh() {
    memory.numbers = memory.current = null;
    return load();
  }

  /** Resolves once the list is shown, also if a later call overtakes this one. */
  function load() {
    return latest = fetchAndShow();
  }

  async function fetchAndShow() {
    const turn = ++turns, choices = await api("choices");
    const isAfresh = !memory.numbers?.length || (!scrollY && !memory.scroll && idleMs() > UNATTENDED_MS);
    const [found, filedSince] = await Promise.all(isAfresh
      ? [api(`alerts?${asked(query, { limit: PAGE + 1 })}`), []]
      : [api(`alerts?numbers=${memory.numbers}&limit=${PAGE}`), api(`alerts?${asked(query, { after: String(memory.newest), limit: MOST_COUNTED + 1 })}`)]);
    if (turn !== turns) return latest;
    entries = found.slice(0, PAGE);
    if (isAfresh) Object.assign(memory, { newest: choices.newest, hasOlder: found.length > PAGE });
    memory.numbers = entries.map((entry) => entry.number);
    filters.offer(choices);
    show(filedSince.filter((entry) => !memory.numbers.includes(entry.number)).length);
  }

  function show(waiting) {
    const unpaged = changedQuery(query, { before: null });
    showList(entries.map((entry) => ({ ...dated(entry), query: String(unpaged) })));
    news.hidden = !waiting;
    news.textContent = `Show ${waiting > MOST_COUNTED ? `${MOST_COUNTED}+` : waiting} new`;
    empty.hidden = entries.length > 0;
    empty.textContent = query.size ? "No alert matches." : "No alerts yet. They appear here as they come.";
    Object.assign(older, { hidden: !memory.hasOlder, href: `#/alerts?${changedQuery(query, { before: entries.at(-1)?.number })}` });
    Object.assign(newest, { hidden: !query.has("before"), href: `#/alerts?${unpaged}` });
    csv.href = `/api/alerts.csv?${asked(unpaged)}`;
    showCurrent();
  }

  /** A key never marks an alert that is out of sight. */
  function current() {
    const inSight = alerts().filter((alert) => {
      const { top, height } = cardOf(alert).getBoundingClientRect();
      return top + height / 2 > 0 && top + height / 4 < innerHeight;
    });
    return inSight.find((alert) => alert.number === memory.current) ?? inSight[0];
  }

  function showCurrent() {
    const number = String(current()?.number);
    for (const card of list.children) card.classList.toggle("current", card.dataset.number === number);
  }

  /** The neighbour takes this one's place on the screen, so that its buttons come under the finger. */
  function step(by, from = current()) {
    const next = alerts()[alerts().findIndex((alert) => alert.number === from?.number) + by];
    if (!next) return by > 0 && memory.hasOlder && older.click();
    if (from) scrollBy(0, cardOf(next).getBoundingClientRect().bottom - cardOf(from).getBoundingClientRect().bottom);
    choose(next);
  }

  function choose(alert) {
    memory.current = alert.number;
    cardOf(alert)?.scrollIntoView({ block: "nearest" });
    showCurrent();
  }

  async function mark(alert, value) {
    const stored = setMark(alert, value);
    memory.current = alert.number;
    step(1, alert);
    if (await stored) await load();
  }

  review({ current, mark, step, reveal: (alert) => load().then(() => choose(alert)) }, signal);
  addEventListener("scroll", showCurrent, { signal });
  return {
    element: [
      html("div.title", html("h1", "Alerts"), filters.element),
      news, list, empty,
      html("p.buttons.foot", newest, older, keyHints(), csv),
    ],
    history: load,
  };
}
