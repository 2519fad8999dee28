// An alert's pictures, and shapes over a view. Shapes are in fractions of the frame, as zones are.

import { html, svg } from "./dom.js";

export const points = (corners) => corners.map((corner) => corner.join(",")).join(" ");
export const kindOf = (zone) => (zone.privacy ? "privacy" : zone.ignore ? "ignore" : "watch");
export const overlay = (...children) => svg("svg.overlay", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, ...children);

export const pictureUrl = (number) => `/api/pictures/${number}`;

/** A snapshot keeps its number when a privacy zone is masked in it, and an open page must then ask for it again. */
export const snapshotUrl = ({ snapshot, snapshot_bytes }) => `${pictureUrl(snapshot)}?bytes=${snapshot_bytes}`;

/** A live picture may wait 15 s for its turn, and as long for the camera. */
export const LIVE_LIMIT_S = 40;

const playInSight = new IntersectionObserver((changes) => {
  for (const { target: video, isIntersecting } of changes) {
    if (isIntersecting) video.play().catch(() => {}); // the still beneath it stands in
    else if (video.isConnected) video.pause();
    else playInSight.unobserve(video);
  }
});

/** One that is playing already is moved, so that it does not start again with each update of its event. */
export function clip(alert, attributes = {}) {
  if (!alert.clip) return null;
  const playing = document.querySelector(`video[src="${pictureUrl(alert.clip)}"]`);
  if (playing) return playing;
  const video = html("video", { src: pictureUrl(alert.clip), loop: true, playsinline: true, preload: "none", "aria-label": "The clip", ...attributes });
  video.muted = true;
  video.onplaying = () => video.classList.add("started");
  playInSight.observe(video);
  return video;
}

/** Part of a snapshot, which holds both the whole view and the enlarged target. */
function cutOut(alert, box, label) {
  const image = svg("image", { href: snapshotUrl(alert) });
  return svg("svg.cut", { viewBox: box.join(" "), role: "img", "aria-label": label }, image);
}

export const wholeView = (alert) => alert.snapshot && alert.view && cutOut(alert, [0, 0, ...alert.view], "The whole view");

export function target(alert) {
  const { snapshot, inset } = alert;
  if (!snapshot) return html("div.cut.missing", "No picture");
  if (!inset) return html("img.cut", { src: snapshotUrl(alert), alt: "The snapshot" });
  const [x, y, width, height] = inset, border = 3;
  return cutOut(alert, [x + border, y + border, width - 2 * border, height - 2 * border], "The target, enlarged");
}

/** The course of a target, with a dot where it was last seen. */
export function course({ path, box: [x, y, width, height], frame_size }) {
  if (!frame_size) return svg("g");
  const places = (path.length ? path : [[x + width / 2, y + height / 2]]).map(([x, y]) => [x / frame_size[0], y / frame_size[1]]);
  const lines = [["line", places], ["head", [places.at(-1), places.at(-1)]]];
  return svg("g.course", ["shade", "ink"].map((layer) =>
    lines.map(([part, corners]) => svg(`polyline.${layer}.${part}`, { points: points(corners) }))));
}

export function zoneShape(zone, attributes = {}) {
  return svg(`polygon.zone.${kindOf(zone)}`, { points: points(zone.polygon), ...attributes });
}

export function zoneLabel(name, { polygon }) {
  const [x, y] = polygon.reduce((best, corner) => (corner[0] + corner[1] < best[0] + best[1] ? corner : best));
  const side = x > 0.7 ? { dx: "-0.6em", "text-anchor": "end" } : { dx: "0.6em" };
  return svg("text", { x: `${100 * x}%`, y: `${100 * y}%`, dy: y > 0.1 ? "-0.5em" : "1.4em", ...side }, name);
}
