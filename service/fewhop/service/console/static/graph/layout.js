// Where the dots of a neighbourhood go: the node in the middle, and an ellipse for each hop.

const FIRST_RING = 0.58;
const MARGIN = 10;

/** A point for each of `nodes`, about the origin. A node's parent comes before it. */
export function layOut(nodes, width, height) {
  const children = nodes.map(() => []);
  nodes.forEach(({ parent }, place) => children[parent]?.push(place));
  // By label and id, so that classes gather, and one more edge moves the others little.
  const key = (place) => `${nodes[place].label} ${nodes[place].id}`;
  const byKey = (a, b) => (key(a) < key(b) ? -1 : 1);
  const point = (ring, angle) => ({
    x: ring * (width / 2 - MARGIN) * Math.cos(angle),
    y: ring * (height / 2 - MARGIN) * Math.sin(angle),
  });
  const points = [{ x: 0, y: 0 }];
  const sector = (2 * Math.PI) / children[0].length;
  children[0].sort(byKey).forEach((place, order) => {
    const angle = Math.PI + sector * order;
    const further = children[place].sort(byKey);
    const step = Math.min(sector / further.length, 0.22) * 0.85;
    points[place] = point(FIRST_RING, angle);
    further.forEach((child, at) => {
      points[child] = point(at % 2 ? 0.9 : 1, angle + step * (at - (further.length - 1) / 2));
    });
  });
  return points;
}

/** Those of `boxes`, in order, that overlap no earlier one that was kept. */
export function withoutOverlaps(boxes) {
  const kept = [];
  const apart = (a, b) => Math.abs(a.x - b.x) > (a.width + b.width) / 2 || Math.abs(a.y - b.y) > 13;
  for (const box of boxes) if (kept.every((other) => apart(box, other))) kept.push(box);
  return kept;
}
