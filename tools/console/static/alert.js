// One alert, large. Notifications link here.

import { addressOf, crops, dated, facts, heading, scene, tags } from "./alert-card.js";
import { api } from "./api.js";
import { ask, html, liveList } from "./dom.js";
import { asked } from "./filters.js";
import { labelButton } from "./labels.js";
import { markNews, withOwnMarks } from "./marks.js";
import { visit } from "./navigation.js";
import { clip, snapshotUrl, target } from "./pictures.js";
import { markButtons, review, setMark } from "./review.js";
import { count, sentence } from "./words.js";

/** The alerts that were left for an older one, so that there is a way back. */
const trail = [];

export function alertView({ name: event, query, signal }) {
  let found = null, next = null, eventCount = 0, askedAt = 0;
  const body = html("div"), showBody = liveList(body, page);
  const missing = html("p.empty", { hidden: true }, "This alert is not in the history. It appears here if it is still on its way.");
  const open = (other) => location.replace(addressOf(other.latest.event, query));
  const current = () => found && withOwnMarks(askedAt)(found);

  async function load() {
    const now = performance.now(), [alert] = await api(`alerts?${new URLSearchParams({ event, limit: 1 })}`);
    if (alert) {
      const [[older], [incident]] = await Promise.all([
        api(`alerts?${asked(query, { kind: "alert", before: alert.number, limit: 1 })}`),
        api(`incidents?numbers=${alert.number}`),
      ]);
      [next, eventCount] = [older, incident?.event_count];
    }
    if (now < askedAt) return;
    [found, askedAt] = [alert, now];
    missing.hidden = Boolean(found);
    show();
  }

  function show() {
    showBody(found ? [{ ...dated(current()), hasNext: Boolean(next), eventCount }] : []);
  }

  function step(by) {
    if (by > 0 && next) trail.push([found, next.number]), open(next);
    else if (by < 0 && found && trail.at(-1)?.[1] === found.number) open(trail.pop()[0]);
  }

  function mark(alert, value) {
    const { hash } = location;
    setMark([alert], alert.device, value, () => location.hash === hash || visit(hash, {}));
  }

  async function copyLink({ currentTarget: button }) {
    const link = new URL(addressOf(event), location).href;
    await navigator.clipboard.writeText(link).then(() => { button.textContent = "Copied"; }, () => ask("Copy this link", [link]));
  }

  async function deletePictures() {
    const details = ["Its snapshots, close-ups and clip are deleted here for good. The camera's own copies stay, and so do any that were sent to people."];
    if (!await ask("Delete this alert's pictures?", details, "Delete them")) return;
    await api(`alerts/${found.number}/delete-pictures`, {}).then(load, (error) => ask("They may not have been deleted", [sentence(error.message)]));
  }

  function page(alert) {
    const hasPictures = alert.snapshot || alert.clip || alert.crops.length > 0;
    return html("article.single",
      html("div.title", html("h1", labelButton(alert, [alert], load), heading(alert), tags(alert))),
      html("div.split",
        html("aside",
          html("div.target", target(alert), clip(alert, { controls: true })),
          markButtons(alert.mark, (value) => mark(current(), value)),
          html("div.facts", facts(alert), alert.eventCount > 1 &&
            html("p", html("a.link", { href: `#/alerts?incident=${alert.incident}` }, `One of ${count(alert.eventCount, "event")} in an incident`)))),
        html("div",
          scene(alert, alert.snapshot && snapshotUrl(alert)),
          html("div.stills", alert.clip && target(alert), crops(alert)),
          html("p.buttons.actions",
            html("a.button", { href: `#/alerts?${query}` }, "All alerts"),
            html("button", { disabled: !alert.hasNext, onclick: () => step(1) }, "Next"),
            html("button", { onclick: copyLink }, "Copy link"),
            html("a.button", { href: `/api/alerts/${alert.number}.zip`, download: true }, "Download"),
            hasPictures && html("button", { onclick: deletePictures }, "Delete pictures")))));
  }

  review({ current, mark, step }, signal);
  markNews.addEventListener("change", show, { signal });
  return { element: [body, missing], history: load };
}
