// The picture that zones are drawn on: a live one, or else the latest alerts' snapshots.

import { api } from "./api.js";
import { fill, html } from "./dom.js";
import { LIVE_LIMIT_S, wholeView } from "./pictures.js";
import { sentence } from "./words.js";

const INSET_BORDER_PX = 12, CAPTION_PX = 56;

export function backdrop(device, stage, signal) {
  let alerts = [], privacy, shown = null, isLive = false, asking;
  const element = html("div.backdrop", html("div.blank")), caption = html("p.note"), standIn = html("span");

  function show(picture, size) {
    fill(element, picture);
    stage.style.setProperty("--aspect", size.join("/"));
  }

  async function look() {
    asking?.abort();
    const request = asking = new AbortController();
    try {
      const { jpeg, frame_size } = await api(`cameras/${device}/picture`, {}, { signal: request.signal, limitS: LIVE_LIMIT_S });
      isLive = true;
      show(html("img", { src: `data:image/jpeg;base64,${jpeg}`, alt: "The camera's view", draggable: "false" }), frame_size);
      fill(caption);
    } catch (error) {
      if (!request.signal.aborted) fill(caption, `No live picture. ${sentence(error.message)} `, standIn, html("button", { onclick: look }, "Ask again"));
    }
  }

  /** Each snapshot has an inset in one corner. Where another snapshot has that corner free, it shows through. */
  function showSnapshots() {
    const layers = withInsetsApart(alerts), key = JSON.stringify(layers.map((alert) => [alert.snapshot, alert.snapshot_bytes]));
    if (isLive || key === shown) return;
    shown = key;
    if (layers.length) show([html("div.blank.hatched"), layers.toReversed().map(withoutInset)], layers[0].view);
    else fill(element, html("div.blank"));
    const isWhole = layers.some((alert) => !alert.inset || layers.some((other) => !overlaps(covered(alert), covered(other))));
    fill(standIn, layers.length > 0 && ["The latest alerts' snapshots stand in. ", !isWhole && "None of them shows the hatched part. "]);
  }

  signal.addEventListener("abort", () => asking?.abort());
  return {
    element, caption,
    useAlerts(latest) {
      alerts = latest;
      showSnapshots();
    },
    /** A picture from before a privacy zone still shows what is under it. */
    usePrivacyOf(zonesInForce) {
      const polygons = JSON.stringify(Object.values(zonesInForce).filter((zone) => zone.privacy).map((zone) => zone.polygon));
      if (polygons === privacy) return;
      [privacy, isLive, shown] = [polygons, false, null];
      showSnapshots();
      look();
    },
  };
}

/** The newest with its inset in each corner, newest first. */
function withInsetsApart(alerts) {
  const pictured = alerts.filter((alert) => alert.snapshot && alert.view), byCorner = new Map();
  for (const alert of pictured.filter(({ view }) => String(view) === String(pictured[0].view))) {
    const corner = String(alert.inset?.slice(0, 2).map((start) => start < INSET_BORDER_PX));
    if (!byCorner.has(corner)) byCorner.set(corner, alert);
  }
  return [...byCorner.values()];
}

/** The left, top, right and bottom of the inset and its caption, in percent of the view. */
function covered({ inset, view }) {
  if (!inset) return [0, 0, 0, 0];
  const [x, y, width, height] = inset;
  const edges = [x - INSET_BORDER_PX, y - CAPTION_PX, x + width + INSET_BORDER_PX, y + height + CAPTION_PX];
  return edges.map((edge, index) => Math.max(0, Math.min(100 * edge / view[index % 2], 100)));
}

const overlaps = (one, other) => [0, 1].every((axis) => Math.max(one[axis], other[axis]) < Math.min(one[axis + 2], other[axis + 2]));

function withoutInset(alert) {
  const [left, top, right, bottom] = covered(alert);
  const ring = (x0, y0, x1, y1) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]].map(([x, y]) => `${x}% ${y}%`);
  return html("div.layer", { style: { "clip-path": `polygon(evenodd, ${[...ring(0, 0, 100, 100), ...ring(left, top, right, bottom)]})` } }, wholeView(alert));
}
