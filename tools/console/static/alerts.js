// The incidents, with the last to arrive first. A page keeps its own while someone reads it, and new ones wait behind a button.

import { api } from "./api.js";
import { html, idleMs, liveList } from "./dom.js";
import { asked, changedQuery, filterBar } from "./filters.js";
import { asShown, cardOf } from "./incident-card.js";
import { markNews, withOwnMarks } from "./marks.js";
import { visit } from "./navigation.js";
import { ignoreSecondTap, review, setMark } from "./review.js";

const PAGE = 30;
const UNATTENDED_MS = 30000;

const keyOf = (item) => item.incident ?? item.number;

export function alertsView({ query, memory, signal, showCount }) {
  let items = [], askedAt = 0, waiting = 0, turns = 0, latest;
  /** What came while nobody was at the page. */
  const unseen = new Set();
  const list = html("div.alerts"), showList = liveList(list, (item) => cardOf(item, { onMark: tap, onCorrected: load }));
  const empty = html("p.empty", { hidden: true });
  const news = html("button.primary.news", { hidden: true, onclick: () => startAfresh().then(() => scrollTo(0, 0)) });
  const [newest, older] = ["Newest", "Older"].map((text) => html("a.button", { hidden: true }, text));
  const csv = html("a.button", { download: true }, "Export CSV");
  const filters = filterBar("alerts", query, (changed) => { query = changed; startAfresh(); });

  const shownItems = () => {
    const withMark = withOwnMarks(askedAt);
    return items.map((item) => asShown(item, withMark));
  };
  const incidents = () => shownItems().filter((item) => item.kind === "incident");
  const elementOf = (item) => list.querySelector(`[data-number="${item.number}"]`);

  function startAfresh() {
    memory.numbers = memory.current = null;
    unseen.clear();
    return load();
  }

  /** Resolves once the list is shown, also if a later call overtakes this one. */
  function load() {
    return latest = fetchAndShow();
  }

  async function fetchAndShow() {
    const turn = ++turns, now = performance.now(), pinned = memory.numbers;
    const [choices, fresh, kept] = await Promise.all([
      api("choices"),
      api(`incidents?${asked(query, { limit: PAGE + 1 })}`),
      pinned?.length ? api(`incidents?numbers=${pinned}&limit=${PAGE}`) : [],
    ]);
    if (turn !== turns) return latest;
    const known = new Set(kept.map(keyOf));
    const arrivals = pinned ? fresh.filter((item) => !known.has(keyOf(item)) && item.number > (pinned.at(-1) ?? 0)) : [];
    const isUnattended = !scrollY && !memory.scroll && idleMs() > UNATTENDED_MS;
    if (isUnattended) for (const item of arrivals) unseen.add(keyOf(item));
    if (kept.length && !(isUnattended && arrivals.length)) [items, waiting] = [kept, arrivals.length];
    else [items, waiting, memory.hasOlder] = [fresh.slice(0, PAGE), 0, fresh.length > PAGE];
    askedAt = now;
    memory.numbers = items.map((item) => item.number);
    filters.offer(choices);
    show();
    if (memory.isUndone) choose({ number: memory.current });
    memory.isUndone = false;
  }

  function show() {
    if (!memory.numbers) return;
    const unpaged = changedQuery(query, { before: null });
    showList(shownItems().map((item) => ({ ...item, query: String(unpaged), isUnseen: unseen.has(keyOf(item)) })));
    news.hidden = !waiting;
    news.textContent = `Show ${waiting > PAGE ? `${PAGE}+` : waiting} new`;
    showCount(waiting + unseen.size);
    empty.hidden = items.length > 0;
    empty.textContent = query.size ? "No alert matches." : "No alerts yet. They appear here as they come.";
    Object.assign(older, { hidden: !memory.hasOlder, href: `#/alerts?${changedQuery(query, { before: items.at(-1)?.number })}` });
    Object.assign(newest, { hidden: !query.has("before"), href: `#/alerts?${unpaged}` });
    csv.href = `/api/alerts.csv?${asked(unpaged)}`;
    showCurrent();
  }

  /** A key never marks an incident that is out of sight. */
  function current() {
    const inSight = incidents().filter((item) => {
      const { top, height } = elementOf(item).getBoundingClientRect();
      return top + height / 2 > 0 && top + height / 4 < innerHeight;
    });
    return inSight.find((item) => item.number === memory.current) ?? inSight[0];
  }

  function showCurrent() {
    const number = String(current()?.number);
    for (const card of list.children) card.classList.toggle("current", card.dataset.number === number);
  }

  /** The neighbour takes this one's place on the screen, so that its buttons come under the finger. */
  function step(by, from = current()) {
    const all = incidents(), next = all[all.findIndex((item) => item.number === from?.number) + by];
    if (!next) return by > 0 && memory.hasOlder && older.click();
    const buttonsAt = (item) => elementOf(item).querySelector(".marks").getBoundingClientRect().top;
    if (from) scrollBy(0, buttonsAt(next) - buttonsAt(from));
    choose(next);
  }

  function choose(item) {
    memory.current = item.number;
    elementOf(item)?.scrollIntoView({ block: "nearest" });
    showCurrent();
  }

  function tap(item, value) {
    ignoreSecondTap();
    mark(item, value);
  }

  function mark(item, value) {
    const { hash } = location, { numbers, hasOlder } = memory;
    function goBack() {
      if (!signal.aborted && elementOf(item)) choose(item);
      else visit(hash, { numbers, hasOlder, current: item.number, isUndone: true });
    }
    memory.current = item.number;
    unseen.delete(keyOf(item));
    setMark(item.judged, item.best.device, value, goBack);
    if (value) step(1, item);
  }

  /** Only after the click, since new cards in the middle of one would swallow it. */
  function noteSeen() {
    if (unseen.size) unseen.clear(), show();
  }

  review({ current, mark, step }, signal);
  markNews.addEventListener("change", show, { signal });
  addEventListener("scroll", showCurrent, { signal });
  for (const type of ["click", "keyup"]) addEventListener(type, noteSeen, { signal });
  return {
    element: [html("div.title", html("h1", "Alerts"), filters.element), news, list, empty, html("p.buttons.foot", newest, older, csv)],
    history: load,
  };
}
