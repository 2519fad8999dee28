// Marking alerts as real or false, with undo.

import { api, fill, html } from "./dom.js";
import { count, sentence } from "./words.js";

const toast = html("p.toast", { role: "status", hidden: true });
let undoable = [], writes = Promise.resolve(), view;

document.body.append(toast);
addEventListener("hashchange", () => {
  if (!location.hash.startsWith("#/alerts")) [undoable, toast.hidden] = [[], true];
});

/**
 * Gives the keys to a view until `signal` aborts. The view says which alert is `current()`, and can `mark(alert, mark)`,
 * `step(1 or -1)` to a neighbour, and `reveal(alert)` after an undo.
 */
export function review(actions, signal) {
  view = actions;
  const mark = (value) => () => view.current() && view.mark(view.current(), value);
  const keys = { r: mark("real"), f: mark("false"), j: () => view.step(1), k: () => view.step(-1), u: undo };
  addEventListener("keydown", (press) => {
    const isTyping = press.target.matches("input, select"), isChord = press.ctrlKey || press.metaKey || press.altKey;
    if (!isTyping && !isChord && !press.repeat) keys[press.key.toLowerCase()]?.();
  }, { signal });
}

export const keyHints = () => html("span.note.keys",
  [["R", "real"], ["F", "false"], ["U", "undo"], ["J", "next"], ["K", "previous"]].map(([key, text]) => [html("kbd", key), ` ${text} `]));

/** Resolves to whether it was stored. */
export function setMark(alert, mark, remark = "") {
  const before = { ...alert };
  return inTurn(async () => {
    await api(`alerts/${alert.number}/mark`, { mark });
    undoable.push(before);
    const offer = html("span");
    say(`Marked as ${mark}. ${remark}`, offer);
    if (mark === "false") offerZone(alert.device, offer);
  });
}

async function offerZone(device, place) {
  const [spot] = await api(`cameras/${device}/spots`).catch(() => []);
  fill(place, spot && html("a", { href: `#/tuning/${device}` }, `${count(spot.false, "false alert")} gather in one spot: see a zone for it`));
}

function undo() {
  return inTurn(async () => {
    const alert = undoable.at(-1);
    if (!alert) return;
    await api(`alerts/${alert.number}/mark`, { mark: alert.mark });
    undoable.pop();
    say("Undone.");
    await view.reveal(alert);
  });
}

/** Keys can come faster than the server answers. */
function inTurn(write) {
  return writes = writes.then(write).then(() => true, (error) => (say(`Not stored. ${sentence(error.message)}`), false));
}

function say(text, ...more) {
  toast.hidden = false;
  fill(toast, html("span", text), more, undoable.length > 0 && html("button", { onclick: undo }, "Undo"),
    html("button", { "aria-label": "Close", onclick: () => { toast.hidden = true; } }, "×"));
}
