// Drawing and editing zones, by mouse or touch.

import { field, fill, html, svg } from "./dom.js";
import { kindOf, overlay, points, zoneLabel, zoneShape } from "./pictures.js";

const KINDS = { watch: "Watch", ignore: "Ignore", privacy: "Privacy: blank and ignore" };
const OTHER_RULES = ["min_size_px", "max_size_px", "min_size_m", "max_size_m", "min_travel_px", "schedule"];
const SLIP_PX = 4; // a click that moves less than this is no drag

/** Changes `zones`, a Map by name, in place. Returns the `layers` to put on `stage`, and the `panel` beside it. */
export function zoneEditor(stage, zones, onChange, signal) {
  let chosen = null, corner = null, drawing = null;
  const shapes = overlay(), handles = svg("svg.overlay"), panel = html("div.zones");

  function placeOf({ clientX, clientY }) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    return tidy([(clientX - left) / width, (clientY - top) / height]);
  }

  function drag(press, move) {
    if (drawing || press.button) return;
    const moving = new AbortController(), options = { signal: AbortSignal.any([moving.signal, signal]) };
    let moved = false;
    addEventListener("pointermove", (now) => {
      moved ||= Math.hypot(now.clientX - press.clientX, now.clientY - press.clientY) > SLIP_PX;
      if (moved) move(placeOf(now)), showShapes();
    }, options);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => { moving.abort(); changed(); }, options);
    show();
  }

  function grabZone(press, name) {
    if (drawing) return;
    const zone = zones.get(name), from = zone.polygon, start = placeOf(press), wasChosen = chosen === name;
    [chosen, corner] = [name, null];
    if (!wasChosen) return show();
    drag(press, (place) => {
      const shift = place.map((value, axis) => {
        const along = from.map((point) => point[axis]);
        return Math.max(-Math.min(...along), Math.min(value - start[axis], 1 - Math.max(...along)));
      });
      zone.polygon = from.map(([x, y]) => tidy([x + shift[0], y + shift[1]]));
    });
  }

  function grabCorner(press, index, added) {
    const { polygon } = zones.get(chosen);
    if (added) polygon.splice(index, 0, added);
    corner = index;
    drag(press, (place) => { polygon[index] = place; });
  }

  function removeCorner() {
    const { polygon } = zones.get(chosen);
    if (polygon.length > 3) polygon.splice(corner, 1);
    corner = null;
    changed();
  }

  function addCorner(click) {
    if (!drawing) return;
    if (click.target.matches(".first") || click.detail > 1 && String(placeOf(click)) === String(drawing.at(-1))) return finish();
    drawing.push(placeOf(click));
    show();
  }

  function finish() {
    if (drawing.length < 3) return;
    let number = 1;
    while (zones.has(`zone ${number}`)) number++;
    zones.set(chosen = `zone ${number}`, { polygon: drawing, ignore: false, privacy: false, sensitivity: 1 });
    drawing = null;
    changed();
  }

  function rename({ target: input }) {
    const name = input.value.trim();
    input.setCustomValidity(!name ? "A zone needs a name." : name !== chosen && zones.has(name) ? "Another zone has this name." : "");
    if (!input.reportValidity() || name === chosen) return;
    zones.set(name, zones.get(chosen)).delete(chosen);
    Object.assign(panel.querySelector("[aria-pressed=true]"), { value: name, textContent: name });
    chosen = name;
    edited();
  }

  function setDrawing(value) {
    [drawing, chosen, corner] = [value, null, null];
    show();
  }

  /** The form stays as it is, so that it keeps the focus. */
  function edited() {
    showShapes();
    onChange();
  }

  function changed() {
    show();
    onChange();
  }

  function showShapes() {
    const handle = (kind, [x, y], onpointerdown) => svg("circle.handle", { class: kind, cx: `${100 * x}%`, cy: `${100 * y}%`, onpointerdown });
    const polygon = zones.get(chosen)?.polygon ?? [];
    const middles = polygon.map((point, index) => tidy(point.map((value, axis) => (value + polygon.at(index - 1)[axis]) / 2)));
    stage.classList.toggle("drawing", Boolean(drawing));
    stage.classList.toggle("editing", zones.has(chosen));
    fill(shapes,
      [...zones].map(([name, zone]) => zoneShape(zone, { class: name === chosen && "chosen", onpointerdown: (press) => grabZone(press, name) })),
      drawing && svg("polyline.zone.watch.chosen", { points: points(drawing) }));
    fill(handles,
      [...zones].map(([name, zone]) => zoneLabel(name, zone)),
      middles.map((point, index) => handle("middle", point, (press) => grabCorner(press, index, point))),
      polygon.map((point, index) => handle(["corner", index === corner && "chosen"], point, (press) => grabCorner(press, index))),
      drawing?.map((point, index) => handle(index ? "later" : "first", point, null)));
  }

  function form(zone) {
    const kind = html("select", Object.entries(KINDS).map(([value, text]) => new Option(text, value, false, value === kindOf(zone))));
    const sensitivity = html("input", { type: "number", min: 0.01, max: 100, step: "any", required: true, value: zone.sensitivity, disabled: kindOf(zone) !== "watch" });
    const others = OTHER_RULES.filter((key) => zone[key]).map((key) => `${key} = ${zone[key]}`);
    kind.onchange = () => {
      Object.assign(zone, { ignore: kind.value === "ignore", privacy: kind.value === "privacy" });
      sensitivity.disabled = kind.value !== "watch";
      edited();
    };
    sensitivity.onchange = () => {
      if (sensitivity.reportValidity()) zone.sensitivity = sensitivity.valueAsNumber, edited();
    };
    return [
      field("Name", html("input", { value: chosen, maxlength: 64, onchange: rename })),
      html("div.filters", field("Rule", kind), field("Sensitivity", sensitivity)),
      others.length > 0 && html("p.note", `Also: ${others.join("; ")}`),
      html("p.note", "Drag the zone or a corner. Drag a small dot to add a corner."),
      html("p.buttons",
        html("button", { onclick: removeCorner, disabled: corner === null || zone.polygon.length <= 3 }, "Remove corner"),
        html("button", { onclick: () => { zones.delete(chosen); chosen = null; changed(); } }, "Remove zone")),
    ];
  }

  function show() {
    showShapes();
    if (drawing) {
      return fill(panel, html("p.note", "Click each corner on the picture, and then the first again."), html("p.buttons",
        html("button", { onclick: finish, disabled: drawing.length < 3 }, "Finish"),
        html("button", { onclick: () => setDrawing(null) }, "Cancel")));
    }
    const toggle = ({ target: { value } }) => { [chosen, corner] = [chosen === value ? null : value, null]; show(); };
    fill(panel,
      html("p.buttons",
        [...zones.keys()].map((name) => html("button", { value: name, "aria-pressed": String(name === chosen), onclick: toggle }, name)),
        html("button", { onclick: () => setDrawing([]) }, "+ Draw a zone")),
      zones.has(chosen) && form(zones.get(chosen)));
  }

  stage.addEventListener("click", addCorner, { signal });
  addEventListener("keydown", ({ key }) => key === "Escape" && setDrawing(null), { signal });
  show();
  return { layers: [shapes, handles], panel };
}

/** Inside the frame, and to four decimals: under a pixel on any sensor, and short in the fleet file. */
const tidy = (point) => point.map((value) => Math.round(1e4 * Math.max(0, Math.min(value, 1))) / 1e4);
