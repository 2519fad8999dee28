// One alert, large. Notifications link here.

import { addressOf, crops, dated, facts, heading, markButtons, scene, tags } from "./alert-card.js";
import { api, html, liveList } from "./dom.js";
import { asked } from "./filters.js";
import { clip, pictureUrl, target } from "./pictures.js";
import { keyHints, review, setMark } from "./review.js";

/** The alerts that were left for an older one, so that there is a way back. */
const trail = [];

export function alertView({ name: event, query, signal }) {
  let alert = null, next = null, isBusy = false;
  const body = html("div"), show = liveList(body, page);
  const missing = html("p.empty", { hidden: true }, "This alert is not in the history. It appears here if it is still on its way.");
  const open = (other) => location.replace(addressOf(other.latest.event, query));

  async function load() {
    const [found] = await api(`alerts?${new URLSearchParams({ event, limit: 1 })}`);
    [next] = found ? await api(`alerts?${asked(query, { kind: "alert", before: found.number, limit: 1 })}`) : [];
    alert = found;
    missing.hidden = Boolean(alert);
    show(alert ? [{ ...dated(alert), hasNext: Boolean(next) }] : []);
  }

  function step(by) {
    if (by > 0 && next) trail.push([alert, next.number]), open(next);
    else if (by < 0 && alert && trail.at(-1)?.[1] === alert.number) open(trail.pop()[0]);
  }

  async function mark(_, value) {
    if (isBusy) return;
    isBusy = true;
    const isStored = await setMark(alert, value, next ? "" : "That was the last.");
    if (signal.aborted) return;
    if (isStored && next) return step(1);
    isBusy = false;
    await load();
  }

  function page(shown) {
    return html("article.single",
      html("div.title", html("h1", heading(shown), tags(shown)), html("p.buttons",
        html("a.button", { href: `#/alerts?${query}` }, "All alerts"),
        html("a.button", { href: `/api/alerts/${shown.number}.zip`, download: true }, "Download"),
        html("button", { disabled: !shown.hasNext, onclick: () => step(1) }, "Next"))),
      html("div.split",
        html("aside", html("div.target", target(shown), clip(shown, { controls: true })), markButtons(shown, mark), html("div.facts", facts(shown))),
        html("div", scene(shown, shown.snapshot && pictureUrl(shown.snapshot)), html("div.stills", shown.clip && target(shown), crops(shown)))),
      keyHints());
  }

  review({ current: () => alert, mark, step, reveal: (undone) => (undone.number === alert?.number ? load() : open(undone)) }, signal);
  return { element: [body, missing], history: load };
}
