// The handles of a zone. They keep their size on the screen through a pinch, and shrink where they would hide the zone.

import { html } from "./dom.js";
import { middles } from "./polygons.js";

const LARGEST_PX = 16, SMALLEST_PX = 6;
const ROOM_FOR_MIDDLE_PX = 64, GRIP_GAP_PX = 36;

/** How far apart two places of `stage` are, in pixels as the eye sees them. */
export function gapPx(stage, [x0, y0], [x1, y1]) {
  return Math.hypot((x1 - x0) * stage.clientWidth, (y1 - y0) * stage.clientHeight) * visualViewport.scale;
}

export function shortestEdgePx(stage, corners) {
  return Math.min(...corners.map((corner, index) => gapPx(stage, corners.at(index - 1), corner) || Infinity));
}

/** Each is {kind, place, index}. A middle adds a corner at its index, and the grip moves the whole zone. */
export function handlesOf(stage, polygon) {
  const hasRoom = ({ index }) => gapPx(stage, polygon.at(index - 1), polygon[index]) >= ROOM_FOR_MIDDLE_PX;
  return [
    ...middles(polygon).map((place, index) => ({ kind: "middle", place, index })).filter(hasRoom),
    ...polygon.map((place, index) => ({ kind: "corner", place, index })),
    { kind: "grip", place: gripPlace(stage, polygon) },
  ];
}

/** Beside the zone if there is room, where the finger does not cover it. */
function gripPlace(stage, polygon) {
  const [across, down] = [0, 1].map((axis) => polygon.map((corner) => corner[axis]));
  const x = (Math.min(...across) + Math.max(...across)) / 2, top = Math.min(...down), bottom = Math.max(...down);
  const gap = GRIP_GAP_PX / gapPx(stage, [0, 0], [0, 1]);
  return [x, [bottom + gap, top - gap].find((y) => y > 0 && y < 1) ?? (top + bottom) / 2];
}

export function drawHandles(stage, handles, corners) {
  const size = Math.max(SMALLEST_PX, Math.min(shortestEdgePx(stage, corners) / 3, LARGEST_PX));
  return handles.map(({ kind, place: [x, y], isChosen }) => html("div.handle", {
    class: [kind, isChosen && "chosen"],
    title: kind === "grip" && "Move the zone",
    style: { left: `${100 * x}%`, top: `${100 * y}%`, scale: 1 / visualViewport.scale, "--size": `${size}px` },
  }));
}
