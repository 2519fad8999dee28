// Marking alerts as real or false, with undo. A bar of its own, under the page, says what became of each mark.

import { api } from "./api.js";
import { fill, html, liveList } from "./dom.js";
import { markFault, markNews, sendMarks, unstoredMarks } from "./marks.js";
import { TIME_ZONE_QUERY, count, sentence } from "./words.js";

const DOUBLE_TAP_MS = 600;
const CARRIED_OVER_MS = 2000; // a mark or an undo may itself lead to another page
const KEYS = [["R", "real"], ["F", "false"], ["C", "clear"], ["U", "undo"], ["J", "next"], ["K", "previous"]];

const bar = html("footer.review", { role: "status", hidden: true }), showBar = liveList(bar, barPart);
const undoable = [];
let view = null, outcome = null, settling;

document.body.append(bar);
markNews.addEventListener("change", show);
show();

/**
 * Gives the keys to a view until `signal` aborts. The view says which item is `current()`, and can `mark(item, mark)`
 * and `step(1 or -1)` to a neighbour.
 */
export function review(actions, signal) {
  const mark = (value) => () => actions.current() && actions.mark(actions.current(), value);
  const keys = { r: mark("real"), f: mark("false"), c: mark(null), j: () => actions.step(1), k: () => actions.step(-1), u: undo };
  addEventListener("keydown", (press) => {
    const isTyping = press.target.matches("input, select, dialog *"), isChord = press.ctrlKey || press.metaKey || press.altKey;
    if (!isTyping && !isChord && !press.repeat) keys[press.key.toLowerCase()]?.();
  }, { signal });
  signal.addEventListener("abort", () => { view = null; show(); });
  view = actions;
  if (Date.now() - outcome?.at > CARRIED_OVER_MS) outcome = null;
  show();
}

/** `goBack` shows these events again, after an undo. */
export function setMark(events, device, mark, goBack) {
  if (events.every((event) => event.mark === mark)) return;
  undoable.push({ marks: Object.fromEntries(events.map((event) => [event.number, event.mark])), goBack });
  const several = events.length > 1 ? ` ${count(events.length, "event")}` : "";
  outcome = { text: mark ? `Marked${several} as ${mark}.` : "The mark is cleared.", teaches: mark === "false" && device, at: Date.now() };
  sendMarks(Object.fromEntries(events.map((event) => [event.number, mark])));
}

/** For when a tap has brought other buttons under the finger. */
export function ignoreSecondTap() {
  clearTimeout(settling);
  document.body.classList.add("settling");
  settling = setTimeout(() => document.body.classList.remove("settling"), DOUBLE_TAP_MS);
}

export const markButtons = (present, onMark) => html("p.marks",
  [["real", "Real", "R"], ["false", "False", "F"]].map(([mark, text, key]) =>
    html(`button.${mark}`, { "aria-pressed": String(present === mark), "aria-label": text, onclick: () => onMark(mark) }, text, html("kbd", key))),
  html("button.clear", { disabled: !present, "aria-label": "Clear the mark", onclick: () => onMark(null) }, "Clear"));

function undo() {
  if (!undoable.length) return;
  const { marks, goBack } = undoable.pop();
  outcome = { text: "Undone.", at: Date.now() };
  sendMarks(marks);
  goBack();
}

async function lookForOffer(ofOutcome) {
  const device = ofOutcome.teaches;
  ofOutcome.teaches = null;
  const [offer] = await api(`cameras/${device}/offers?${TIME_ZONE_QUERY}`).catch(() => []);
  ofOutcome.offer = offer && { href: `#/tuning/${device}`, text: `A rule would remove ${count(offer.false, "false alert")}` };
  show();
}

function show() {
  const waiting = Object.keys(unstoredMarks()).length, fault = waiting > 0 && markFault();
  if (!waiting && outcome?.teaches) lookForOffer(outcome);
  let said = outcome ?? { isIdle: true };
  if (waiting) said = { text: "Storing…" };
  if (fault) said = { text: `Not stored yet. ${sentence(fault)} This browser keeps ${count(waiting, "mark")}, and tries again.`, isFault: true };
  bar.hidden = !view && !fault;
  showBar([said, { isUndo: true, isEnabled: undoable.length > 0 }]);
}

function barPart({ text, offer, isIdle, isFault, isUndo, isEnabled }) {
  if (isUndo) return html("button", { disabled: !isEnabled, onclick: () => { ignoreSecondTap(); undo(); } }, "Undo");
  const hints = html("span.note.keys", KEYS.map(([key, does]) => [html("kbd", key), ` ${does} `]));
  return html("p",
    isIdle ? html("span.note", "Marks teach Tuning what to leave out.") : html("span", { class: isFault && "error" }, text),
    offer && html("a", { href: offer.href }, offer.text), hints);
}
