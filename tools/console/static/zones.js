// Drawing and editing zones, by mouse or touch.

import { field, fill, html, svg } from "./dom.js";
import { kindOf, overlay, points, zoneLabel, zoneShape } from "./pictures.js";
import { flawOf, middles, shifted, tidy } from "./polygons.js";

const KINDS = { watch: "Watch", ignore: "Ignore", privacy: "Privacy: blank and ignore" };
const OTHER_RULES = ["min_size_px", "max_size_px", "min_size_m", "max_size_m", "min_travel_px", "schedule"];
const SLIP_PX = 4; // a click that moves less than this is no drag
const reachOf = ({ pointerType }) => (pointerType === "touch" ? 24 : 10);

/**
 * Edits a list of {name, oldName, zone}, in which a name may be wrong for a while: `fault()` says so. Returns also the
 * `layers` to put on `stage`, the `toolbar` for under it, and the `form` of the chosen zone.
 */
export function zoneEditor(stage, onChange, signal) {
  let items = [], chosen = null, corner = null, drawing = null, dragging = null, past = [];
  const shapes = overlay(), handles = svg("svg.overlay"), form = html("div.zones");
  const buttons = html("p.buttons"), hint = html("p.note"), refusal = html("p.error.refusal", { role: "alert" });

  function placeOf({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return tidy([(clientX - left) / width, (clientY - top) / height]);
  }

  /** The index of the nearest place that the pointer reaches, or -1. */
  function reached(pointer, places, reach = reachOf(pointer)) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const gaps = places.map(([x, y]) => Math.hypot(left + x * width - pointer.clientX, top + y * height - pointer.clientY));
    return gaps.indexOf(Math.min(reach, ...gaps));
  }

  const snapshot = () => structuredClone({ items, chosen });
  const remember = (state = snapshot()) => past.push(state);
  const refuse = (what, cause) => fill(refusal, `${what}: ${cause}.`);

  function undo() {
    if (drawing) return drawing.pop(), changed();
    if (dragging || !past.length) return;
    ({ items, chosen } = past.pop());
    corner = null;
    changed();
  }

  function choose(item) {
    [chosen, corner, drawing] = [item, null, null];
    show();
  }

  function cancel() {
    if (dragging) dragging.cancel();
    else if (drawing) choose(null), onChange();
  }

  function press(pointer) {
    if (drawing || dragging || pointer.button) return;
    const from = chosen?.zone.polygon ?? [], between = middles(from), start = placeOf(pointer);
    const handle = reached(pointer, [...from, ...between]), item = items[pointer.target.dataset.index];
    if (handle >= 0) {
      const index = corner = handle % from.length, isNew = handle >= from.length, origin = [...from, ...between][handle];
      const withCorner = (by) => from.toSpliced(index, isNew ? 0 : 1, shifted([origin], by)[0]);
      drag(pointer, start, withCorner, isNew ? withCorner([0, 0]) : from);
    } else if (item && item === chosen) drag(pointer, start, (by) => shifted(from, by), from);
    else choose(item ?? null);
  }

  /** The stage takes the pointer, since the handle under a finger is drawn anew at each move. */
  function drag(first, start, polygonFor, polygon) {
    const { zone } = chosen, from = zone.polygon, before = snapshot(), moving = new AbortController();
    const on = (type, act) => stage.addEventListener(type, (pointer) => pointer.pointerId === first.pointerId && act(pointer), { signal: moving.signal });
    let moved = false;
    function end(isKept) {
      const flaw = isKept && flawOf(zone.polygon);
      moving.abort();
      dragging = null;
      if (!isKept || flaw) [zone.polygon, corner] = [from, null];
      if (String(zone.polygon) !== String(from)) remember(before);
      changed();
      if (flaw) refuse("The corner was put back", flaw);
    }
    dragging = { cancel: () => end(false) };
    zone.polygon = polygon;
    stage.setPointerCapture(first.pointerId);
    on("pointermove", (now) => {
      moved ||= Math.hypot(now.clientX - first.clientX, now.clientY - first.clientY) > SLIP_PX;
      if (moved) zone.polygon = polygonFor(placeOf(now).map((value, axis) => value - start[axis])), showShapes();
    });
    on("pointerup", () => end(true));
    on("pointercancel", () => end(false));
    showShapes();
  }

  function removeCorner() {
    const polygon = chosen.zone.polygon.toSpliced(corner, 1);
    if (flawOf(polygon)) return refuse("That corner must stay", flawOf(polygon));
    remember();
    [chosen.zone.polygon, corner] = [polygon, null];
    changed();
  }

  function addCorner(click) {
    if (!drawing) return;
    const isRepeat = reached(click, drawing.slice(-1), SLIP_PX) === 0;
    if (drawing.length > 2 && (reached(click, drawing) === 0 || isRepeat && click.detail > 1)) return finish();
    const flaw = reached(click, drawing, SLIP_PX) >= 0 ? "there is one there already" : flawOf([...drawing, placeOf(click)], { isOpen: true });
    if (flaw) return refuse("No corner was added", flaw);
    drawing.push(placeOf(click));
    show();
  }

  function finish() {
    if (flawOf(drawing)) refuse("The zone cannot be closed", flawOf(drawing));
    else add("zone", { polygon: drawing });
  }

  function add(stem, rules) {
    let number = 1;
    while (items.some(({ name, oldName }) => [name, oldName].includes(`${stem} ${number}`))) number++;
    remember();
    items.push({ name: `${stem} ${number}`, zone: { ignore: false, privacy: false, sensitivity: 1, ...rules } });
    choose(items.at(-1));
    onChange();
  }

  function removeZone() {
    remember();
    items.splice(items.indexOf(chosen), 1);
    choose(null);
    onChange();
  }

  function faultOf(item) {
    const { name, zone: { sensitivity } } = item;
    if (!name) return "A zone needs a name.";
    if (/(?! )[\p{C}\p{Z}]/u.test(name)) return `The name “${name}” has an invisible character.`;
    if (items.some((other) => other !== item && other.name === name)) return `Two zones are called “${name}”.`;
    return sensitivity >= 0.01 && sensitivity <= 100 ? null : `The sensitivity of “${name}” must be from 0.01 to 100.`;
  }

  function changed() {
    show();
    onChange();
  }

  function showShapes() {
    const handle = (kind, [x, y]) => svg("circle.handle", { class: kind, cx: `${100 * x}%`, cy: `${100 * y}%` });
    const polygon = chosen?.zone.polygon ?? [];
    stage.classList.toggle("drawing", Boolean(drawing));
    stage.classList.toggle("editing", Boolean(chosen));
    fill(shapes,
      items.map((item, index) => zoneShape(item.zone, { class: item === chosen && "chosen", "data-index": index })),
      drawing && svg("polyline.zone.watch.chosen", { points: points(drawing) }));
    fill(handles,
      items.map(({ name, zone }) => zoneLabel(name, zone)),
      middles(polygon).map((point) => handle("middle", point)),
      polygon.map((point, index) => handle(["corner", index === corner && "chosen"], point)),
      drawing?.map((point, index) => handle(index ? "later" : "first", point)));
  }

  function showToolbar() {
    const button = (text, onclick, more) => html("button", { onclick, ...more }, text);
    const undoButton = button("Undo", undo, { disabled: !(drawing ?? past).length });
    fill(refusal);
    fill(hint, drawing ? "Place each corner on the picture, and then the first again." : chosen && "Drag the zone or a corner. Drag a small dot to add a corner.");
    fill(buttons, drawing ? [button("Finish", finish), undoButton, button("Cancel", cancel)] : [
      button("+ Draw a zone", () => { [chosen, drawing] = [null, []]; show(); }),
      undoButton,
      items.map((item) => button(item.name || "no name", () => choose(item === chosen ? null : item),
        { "aria-pressed": String(item === chosen), class: ["chip", faultOf(item) && "error"] })),
    ]);
  }

  /** Each field changes its own zone as it is typed in, and the form stays, so that it keeps the focus. */
  function fields(item) {
    const { zone } = item, others = OTHER_RULES.filter((key) => zone[key]).map((key) => `${key} = ${zone[key]}`);
    const name = html("input", { value: item.name, maxlength: 64 });
    const kind = html("select", Object.entries(KINDS).map(([value, text]) => new Option(text, value, false, value === kindOf(zone))));
    const sensitivity = html("input", { type: "number", min: 0.01, max: 100, step: "any", value: zone.sensitivity });
    const privacy = html("p.note", "The black area follows the scene, so it may lie away from this outline. A new outline is tied to the present view.");
    const showKind = () => { [sensitivity.disabled, privacy.hidden] = [kindOf(zone) !== "watch", !zone.privacy]; };
    let lastUsed = null;
    const bind = (input, apply) => input.addEventListener("input", () => {
      if (lastUsed !== (lastUsed = input) || input === kind) remember();
      apply();
      for (const showPart of [showKind, showShapes, showToolbar, onChange]) showPart();
    });
    bind(name, () => { item.name = name.value.trim(); });
    bind(kind, () => Object.assign(zone, { ignore: kind.value === "ignore", privacy: kind.value === "privacy" }));
    bind(sensitivity, () => { zone.sensitivity = sensitivity.valueAsNumber; });
    showKind();
    return [
      field("Name", name),
      html("div.filters", field("Rule", kind), field("Sensitivity", sensitivity)),
      privacy,
      others.length > 0 && html("p.note", `Also: ${others.join("; ")}`),
      html("p.buttons",
        html("button", { onclick: removeCorner, disabled: corner === null }, "Remove corner"),
        html("button", { onclick: removeZone }, "Remove zone")),
    ];
  }

  function show() {
    showShapes();
    showToolbar();
    fill(form, chosen && fields(chosen));
  }

  function useKey(key) {
    const isUndo = key.key === "z" && (key.ctrlKey || key.metaKey) || key.key === "Backspace" && drawing;
    if (key.key === "Escape") cancel();
    else if (isUndo && !key.target.matches("input, dialog *")) undo();
  }

  stage.addEventListener("pointerdown", press);
  stage.addEventListener("click", addCorner);
  addEventListener("keydown", useKey, { signal });
  return {
    layers: [shapes, handles], toolbar: [buttons, refusal, hint], form, add,
    items: () => items,
    fault: () => (drawing?.length ? "Finish or cancel the zone that you are drawing." : items.map(faultOf).find(Boolean)),
    reset(newItems) {
      [items, past] = [newItems, []];
      choose(items.find(({ name }) => name === chosen?.name) ?? null);
    },
  };
}
