// Corners are [x, y] in fractions of the frame.

const MOST_CORNERS = 256;

/** Inside the frame, and to four decimals: under a pixel on any sensor, and short in the fleet file. */
export const tidy = (point) => point.map((value) => Math.round(1e4 * Math.max(0, Math.min(value, 1))) / 1e4);

/** The middle of the edge that leads to each corner. */
export const middles = (corners) => corners.map((point, index) => tidy(point.map((value, axis) => (value + corners.at(index - 1)[axis]) / 2)));

/** As far as the frame allows. */
export function shifted(corners, by) {
  const [across, down] = by.map((value, axis) => {
    const along = corners.map((point) => point[axis]);
    return Math.max(-Math.min(...along), Math.min(value, 1 - Math.max(...along)));
  });
  return corners.map(([x, y]) => tidy([x + across, y + down]));
}

/** Why a camera would refuse these corners, if it would. One that is still being drawn is open. */
export function flawOf(corners, { isOpen = false } = {}) {
  const edges = corners.map((point, index) => [corners.at(index - 1), point]).slice(isOpen ? 1 : 0);
  const side = ([[x0, y0], [x1, y1]], [x, y]) => Math.sign(Math.round(1e12 * ((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0))));
  const separates = (edge, [from, to]) => side(edge, from) * side(edge, to) < 0;
  if (corners.length > MOST_CORNERS) return `a zone has at most ${MOST_CORNERS} corners`;
  if (edges.some((one) => edges.some((other) => separates(one, other) && separates(other, one)))) return "two edges would cross";
  if (isOpen) return null;
  if (corners.length < 3) return "a zone needs three corners";
  return edges.some((edge) => corners.some((point) => side(edge, point))) ? null : "the corners would lie on one line";
}
