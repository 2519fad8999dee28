// Cameras, their fields of view and their alerts from above. It is Mercator's projection, which keeps bearings.

import { addressOf } from "./alert-card.js";
import { api } from "./api.js";
import { fill, html, svg } from "./dom.js";
import { asked, filterBar } from "./filters.js";
import { whatItWas } from "./labels.js";
import { clock, count } from "./words.js";

const EARTH_RADIUS_M = 6371000, RADIAN = Math.PI / 180;
const UNKNOWN_REACH_M = 300, LEAST_SPAN_M = 100;
const MARGIN_PX = 50, SLIP_PX = 4, LETTER_PX = 7.5, LINE_PX = 16, SAME_SPOT_PX = 16;
const SCALES = [50, 1e8]; // pixels a radian: from the whole earth to about 6 cm a pixel

export function planView({ query, memory, signal }) {
  let plan = { cameras: [], alerts: [] }, loaded = null;
  const map = svg("svg.map", { role: "group", "aria-label": "The plan" }), note = html("p.note"), spot = html("div.spot-list", { hidden: true });
  const empty = html("p.empty", { hidden: true }, "No camera has a [site] in its config, so there is nothing to place.");
  const filters = filterBar("plan", query, (changed) => { query = changed; memory.view = null; spot.hidden = true; load(); });
  const button = (text, label, onclick) => html("button", { "aria-label": label, onclick }, text);
  const frame = html("div.plan", { hidden: true }, map, spot, html("p.zoom",
    button("+", "Zoom in", () => move([0, 0], 2)), button("−", "Zoom out", () => move([0, 0], 0.5)),
    button("Fit", "Fit all", () => { memory.view = null; draw(); })));

  /** East and south, in radians at the equator. Longitudes count from the first camera, so the date line cuts no site. */
  function project({ latitude, longitude }) {
    const east = (longitude - plan.cameras[0].longitude + 540) % 360 - 180;
    return [east * RADIAN, -Math.asinh(Math.tan(Math.max(-85, Math.min(latitude, 85)) * RADIAN))];
  }

  function towards(camera, bearing_deg, metres = camera.reach_m ?? UNKNOWN_REACH_M) {
    const [x, y] = project(camera), length = metres * Math.cosh(y) / EARTH_RADIUS_M;
    return [x + length * Math.sin(bearing_deg * RADIAN), y - length * Math.cos(bearing_deg * RADIAN)];
  }

  function wedge(camera) {
    const arc = camera.heading_deg === null ? [] : [-4, -3, -2, -1, 0, 1, 2, 3, 4];
    return [project(camera), ...arc.map((eighths) => towards(camera, camera.heading_deg + camera.fov_deg * eighths / 8))];
  }

  function fitted(size) {
    const chosen = plan.cameras.filter(({ device }) => device === (query.has("event") ? plan.alerts[0]?.device : query.get("device")));
    const places = [...(chosen.length ? chosen : plan.cameras).flatMap(wedge), ...plan.alerts.filter((alert) => alert.latitude != null).map(project)];
    const [least, most] = [Math.min, Math.max].map((pick) => places.reduce((best, place) => best.map((value, axis) => pick(value, place[axis]))));
    const scales = size.map((pixels, axis) => (pixels - 2 * MARGIN_PX) / Math.max(most[axis] - least[axis], LEAST_SPAN_M / EARTH_RADIUS_M));
    return { centre: least.map((value, axis) => (value + most[axis]) / 2), scale: Math.min(...scales) };
  }

  const sizeOf = () => [map.clientWidth, map.clientHeight];

  /** Shift by some pixels, and zoom about a point that counts from the middle. */
  function move(shift, factor = 1, about = [0, 0]) {
    const { centre, scale: old } = memory.view ?? fitted(sizeOf()), scale = Math.max(SCALES[0], Math.min(old * factor, SCALES[1]));
    memory.view = { scale, centre: centre.map((value, axis) => value + (about[axis] - shift[axis]) / old - about[axis] / scale) };
    draw();
  }

  function draw() {
    if (!plan.cameras.length) return;
    const size = sizeOf(), { centre, scale } = memory.view ?? fitted(size);
    const onScreen = (place) => place.map((value, axis) => (value - centre[axis]) * scale + size[axis] / 2);
    const line = (places) => places.map((place) => onScreen(place).join(",")).join(" ");
    const cameras = new Map(plan.cameras.map((camera) => [camera.device, camera])), labelled = [];

    function placed(alert) {
      const camera = cameras.get(alert.device), isOnGround = alert.latitude != null;
      if (!isOnGround && !camera) return null;
      const end = isOnGround ? project(alert) : towards(camera, alert.bearing_deg), [cx, cy] = onScreen(end);
      return { ...alert, cx, cy, ray: !isOnGround && line([project(camera), end]) };
    }

    function spotMark(alerts) {
      const [{ cx, cy, ray, event }] = alerts, marks = alerts.map((alert) => alert.mark);
      const kinds = [marks.includes("real") ? "real" : !marks.includes(null) && "false", ray && "bearing"];
      const shape = [ray && svg("polyline", { points: ray }), svg("circle", { cx, cy })];
      if (alerts.length === 1) return svg("a.place", { href: addressOf(event), class: kinds }, svg("title", describe(alerts[0])), shape);
      const open = (click) => { click.preventDefault(); listSpot(alerts); };
      return svg("a.place.several", { href: location.hash, class: kinds, onclick: open },
        svg("title", count(alerts.length, "alert")), shape, svg("text", { x: cx, y: cy }, alerts.length));
    }

    function cameraMark(camera) {
      const [x, y] = onScreen(project(camera)), width = LETTER_PX * camera.device.length;
      if (x < 0 || y < 0 || x > size[0] || y > size[1]) return null;
      const middle = Math.max(width / 2, Math.min(x, size[0] - width / 2));
      const top = [y + 22, y - 12].find((row) => !labelled.some((other) => Math.abs(other.row - row) < LINE_PX && Math.abs(other.middle - middle) < (other.width + width) / 2));
      if (top) labelled.push({ middle, width, row: top });
      return svg("a.camera", { href: `#/camera/${camera.device}`, "data-state": camera.condition },
        svg("title", `${camera.device}: ${camera.condition}`), svg("rect", { x: x - 6, y: y - 6, width: 12, height: 12, rx: 2 }),
        top && svg("text", { x: middle, y: top, "text-anchor": "middle" }, camera.device));
    }

    fill(map,
      plan.cameras.map((camera) => svg("polygon.view", { points: line(wedge(camera)), "data-state": camera.condition })),
      gathered(plan.alerts.map(placed).filter(Boolean)).toReversed().map(spotMark), plan.cameras.map(cameraMark),
      scaleBar(EARTH_RADIUS_M / Math.cosh(centre[1]) / scale, size[1]), svg("text", { x: 14, y: 24 }, "↑ N"));
  }

  function listSpot(alerts) {
    spot.hidden = false;
    fill(spot,
      html("p.title", html("strong", `${count(alerts.length, "alert")} here`), button("×", "Close", () => { spot.hidden = true; })),
      alerts.map((alert) => html("a", { href: addressOf(alert.event) }, describe(alert), alert.mark && html(`span.tag.${alert.mark}`, alert.mark))));
    spot.scrollIntoView({ block: "nearest" });
  }

  async function load() {
    const turn = query, [fresh, choices] = await Promise.all([api(`plan?${asked(query)}`), api("choices")]);
    filters.offer(choices);
    if (turn !== query || loaded === (loaded = JSON.stringify([fresh, String(query)]))) return;
    plan = fresh;
    [empty.hidden, frame.hidden, note.hidden] = [plan.cameras.length > 0, !plan.cameras.length, !plan.cameras.length];
    fill(note, `A field of view reaches as far as a person is 10 pixels tall. Dots are ${plan.is_all ? "" : `the latest ${plan.alerts.length} `}alerts: `,
      "green if real, grey if false, and otherwise amber. One with no range, as in the sky, is a ring at the end of its bearing. A number opens those at one spot.");
    draw();
  }

  followGestures(map, move);
  addEventListener("resize", draw, { signal });
  return { element: [html("div.title", html("h1", "Plan"), filters.element), frame, note, empty], cameras: load, history: load };
}

const describe = (alert) => `${whatItWas(alert)} at ${alert.device}, ${clock(alert.time)} `;

/** Lists of the alerts that would hide each other on the screen. */
function gathered(alerts) {
  const spots = [];
  for (const alert of alerts) {
    const near = spots.find(([first]) => Math.hypot(first.cx - alert.cx, first.cy - alert.cy) < SAME_SPOT_PX);
    if (near) near.push(alert);
    else spots.push([alert]);
  }
  return spots;
}

function scaleBar(metresPerPixel, height) {
  const most = 120 * metresPerPixel, decade = 10 ** Math.floor(Math.log10(most));
  const metres = decade * [5, 2, 1].find((step) => step * decade <= most);
  return svg("g.scale", svg("path", { d: `M14 ${height - 22}v6h${metres / metresPerPixel}v-6` }),
    svg("text", { x: 20, y: height - 23 }, metres < 1000 ? `${metres} m` : `${metres / 1000} km`));
}

/** The wheel, a drag, and a pinch. */
function followGestures(map, move) {
  const pointers = new Map();
  const placeOf = ({ clientX, clientY }) => {
    const { left, top, width, height } = map.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  };
  const apart = (one, other) => Math.hypot(one[0] - other[0], one[1] - other[1]);
  map.addEventListener("wheel", (wheel) => { wheel.preventDefault(); move([0, 0], 2 ** (-wheel.deltaY / 300), placeOf(wheel)); });
  map.onpointerdown = (pointer) => pointers.set(pointer.pointerId, placeOf(pointer));
  map.onpointerup = map.onpointercancel = map.onpointerleave = (pointer) => pointers.delete(pointer.pointerId);
  map.ondragstart = () => false;
  map.onpointermove = (pointer) => {
    const id = pointer.pointerId, from = pointers.get(id), to = placeOf(pointer), other = [...pointers].find(([key]) => key !== id)?.[1];
    if (!from || (!map.hasPointerCapture(id) && apart(from, to) < SLIP_PX)) return;
    map.setPointerCapture(id); // only now, since it also takes the click from a link
    pointers.set(id, to);
    if (other) move([0, 0], apart(to, other) / (apart(from, other) || 1), other);
    else move(to.map((value, axis) => value - from[axis]));
  };
}
