// Drawing and editing zones, by mouse or touch.

import { fill, html, svg } from "./dom.js";
import { drawHandles, gapPx, handlesOf, shortestEdgePx } from "./handles.js";
import { overlay, points, zoneLabel, zoneShape } from "./pictures.js";
import { flawOf, shifted, tidy } from "./polygons.js";
import { faultOf, zoneFields } from "./zone-form.js";

const SLIP_PX = 4; // a click that moves less than this is no drag
const FINGER_REACH_PX = 24, MOUSE_REACH_PX = 10;
const CLOSING_SHARE = 0.4; // of the shortest edge: a tap further than that from the first corner is another corner

/**
 * Edits a list of {name, oldName, zone}, in which a name may be wrong for a while: `fault()` says so. Returns also the
 * `layers` to put on `stage`, the `toolbar` for under it, and the `form` of the chosen zone.
 */
export function zoneEditor(stage, { plain_zone, most_zones }, onChange, signal) {
  let items = [], chosen = null, corner = null, drawing = null, dragging = null, past = [];
  let isTouch = false, wasDrag = false;
  const shapes = overlay(), names = svg("svg.overlay"), handles = html("div.overlay"), form = html("div.zones");
  const buttons = html("p.buttons"), hint = html("p.note"), refusal = html("p.error.refusal", { role: "alert" });
  const reachPx = () => (isTouch ? FINGER_REACH_PX : MOUSE_REACH_PX);

  function placeOf({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return [(clientX - left) / width, (clientY - top) / height];
  }

  /** The index of the nearest place that the pointer reaches, or -1. */
  function reached(pointer, places, reach) {
    const gaps = places.map((place) => gapPx(stage, place, placeOf(pointer)));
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

  /** A finger drags only by a handle. Anywhere else it scrolls or zooms the page. */
  function press(pointer) {
    [isTouch, wasDrag] = [pointer.pointerType === "touch", false];
    if (!chosen || dragging || pointer.button || (isTouch && !pointer.target.matches(".handle"))) return;
    const from = chosen.zone.polygon, start = tidy(placeOf(pointer)), all = handlesOf(stage, from);
    const handle = all[reached(pointer, all.map(({ place }) => place), pointer.target.matches(".handle") ? Infinity : reachPx())];
    if (handle && handle.kind !== "grip") {
      const isNew = handle.kind === "middle";
      const withCorner = (by) => from.toSpliced(handle.index, isNew ? 0 : 1, shifted([handle.place], by)[0]);
      corner = handle.index;
      drag(pointer, start, withCorner, isNew ? withCorner([0, 0]) : from);
    } else if (handle || items[pointer.target.dataset.index] === chosen) drag(pointer, start, (by) => shifted(from, by), from);
  }

  function click(pointer) {
    if (drawing) addCorner(pointer);
    else if (!wasDrag && !pointer.target.matches(".handle")) choose(items[pointer.target.dataset.index] ?? null);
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
    wasDrag = true;
    dragging = { cancel: () => end(false) };
    zone.polygon = polygon;
    stage.setPointerCapture(first.pointerId);
    on("pointermove", (now) => {
      moved ||= gapPx(stage, placeOf(first), placeOf(now)) > SLIP_PX;
      if (moved) zone.polygon = polygonFor(tidy(placeOf(now)).map((value, axis) => value - start[axis])), showShapes();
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

  function addCorner(tap) {
    const place = tidy(placeOf(tap)), closingPx = Math.min(reachPx(), CLOSING_SHARE * shortestEdgePx(stage, drawing));
    const isDoubleClick = reached(tap, drawing.slice(-1), SLIP_PX) === 0 && tap.detail > 1;
    if (drawing.length > 2 && (reached(tap, drawing, closingPx) === 0 || isDoubleClick)) return finish();
    const flaw = reached(tap, drawing, SLIP_PX) >= 0 ? "there is one there already" : flawOf([...drawing, place], { isOpen: true });
    if (flaw) return refuse("No corner was added", flaw);
    drawing.push(place);
    changed();
  }

  function startDrawing() {
    if (!hasRoom()) return;
    [chosen, drawing] = [null, []];
    show();
  }

  function hasRoom() {
    if (items.length >= most_zones) refuse("No zone can be added", `a camera can have ${most_zones}, so remove one first`);
    return items.length < most_zones;
  }

  function finish() {
    if (flawOf(drawing)) refuse("The zone cannot be closed", flawOf(drawing));
    else add("zone", { polygon: drawing });
  }

  function add(stem, rules) {
    if (!hasRoom()) return;
    let number = 1;
    while (items.some(({ name, oldName }) => [name, oldName].includes(`${stem} ${number}`))) number++;
    remember();
    items.push({ name: `${stem} ${number}`, zone: { ...plain_zone, ...rules } });
    choose(items.at(-1));
    onChange();
  }

  function change(name, rules) {
    remember();
    const item = items.find((one) => one.name === name);
    Object.assign(item.zone, rules);
    choose(item);
    onChange();
  }

  function removeZone() {
    remember();
    items.splice(items.indexOf(chosen), 1);
    choose(null);
    onChange();
  }

  function changed() {
    show();
    onChange();
  }

  function showShapes() {
    const polygon = chosen?.zone.polygon;
    const ofChosen = polygon && handlesOf(stage, polygon).map((handle) => ({ ...handle, isChosen: handle.kind === "corner" && handle.index === corner }));
    const ofDrawing = drawing?.map((place, index) => ({ kind: index ? "later" : "first", place }));
    stage.classList.toggle("drawing", Boolean(drawing));
    fill(shapes,
      items.map((item, index) => zoneShape(item.zone, { class: item === chosen && "chosen", "data-index": index })),
      drawing && svg("polyline.zone.watch.chosen", { points: points(drawing) }));
    fill(names, items.map(({ name, zone }) => zoneLabel(name, zone)));
    fill(handles, drawHandles(stage, ofChosen ?? ofDrawing ?? [], polygon ?? drawing ?? []));
  }

  function showToolbar() {
    const button = (text, onclick, more) => html("button", { onclick, ...more }, text);
    const undoButton = button("Undo", undo, { disabled: !(drawing ?? past).length });
    fill(refusal);
    fill(hint, drawing ? "Place each corner on the picture, and then the first again." : chosen && "Drag a corner, or the square grip to move the zone. Drag a small dot to add a corner.");
    fill(buttons, drawing ? [button("Finish", finish), undoButton, button("Cancel", cancel)] : [
      button("+ Draw a zone", startDrawing),
      undoButton,
      items.map((item) => button(item.name || "no name", () => choose(item === chosen ? null : item),
        { "aria-pressed": String(item === chosen), class: ["chip", faultOf(item, items) && "error"] })),
    ]);
  }

  /** The form stays while it is typed in, so that it keeps the focus. */
  function typed() {
    showShapes();
    showToolbar();
    onChange();
  }

  function show() {
    showShapes();
    showToolbar();
    fill(form, chosen && [
      zoneFields(chosen, remember, typed),
      html("p.buttons",
        html("button", { onclick: removeCorner, disabled: corner === null }, "Remove corner"),
        html("button", { onclick: removeZone }, "Remove zone")),
    ]);
  }

  function useKey(key) {
    const isUndo = key.key === "z" && (key.ctrlKey || key.metaKey) || key.key === "Backspace" && drawing;
    if (key.key === "Escape") cancel();
    else if (isUndo && !key.target.matches("input, dialog *")) undo();
  }

  stage.addEventListener("pointerdown", press);
  stage.addEventListener("click", click);
  visualViewport.addEventListener("resize", showShapes, { signal });
  addEventListener("keydown", useKey, { signal });
  return {
    layers: [shapes, [names, handles]], toolbar: [buttons, refusal, hint], form, add, change,
    items: () => items,
    /** The corners so far of a zone that is being drawn. */
    drawing: () => drawing,
    fault: () => items.map((item) => faultOf(item, items)).find(Boolean),
    reset(newItems, unfinished = null) {
      [items, past, corner, drawing] = [newItems, [], null, unfinished];
      chosen = items.find(({ name }) => name === chosen?.name) ?? null;
      show();
    },
  };
}
