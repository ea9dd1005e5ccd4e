import { Graph, layout, type Point } from '@dagrejs/dagre';
import { getOrCreate, sum } from '../../common/collections.ts';

/** The layout's time grows much faster than the graph. */
export const MAX_PARTS = 1500;
export const MAX_ROWS_CROSSED = 10_000;

type Size = Readonly<Record<'width' | 'height', number>>;
/** Around its centre. */
export type Frame = Point & Size;

interface Edge {
  readonly from: string;
  readonly to: string;
  /** Of its label. */
  readonly size?: Size;
}

/** `line` and `head` are SVG path data. */
export interface Route {
  readonly line: string;
  readonly head: string;
  readonly label: Point;
}

interface Laid<B, E> extends Size {
  /** Both in the order given. */
  readonly frames: readonly (readonly [B, Frame])[];
  readonly routes: readonly (readonly [E, Route])[];
}

/** From the top down. Nothing if the graph is over the limits. */
export function layOut<B extends Size & { readonly id: string }, E extends Edge>(
  boxes: readonly B[],
  edges: readonly E[],
  spacing: Readonly<Record<'across' | 'down' | 'margin', number>>,
): Laid<B, E> | undefined {
  if (boxes.length + edges.length > MAX_PARTS || rowsCrossed(edges) > MAX_ROWS_CROSSED) return undefined;
  const { across, down, margin } = spacing;
  const graph = new Graph().setGraph({ nodesep: across, ranksep: down, marginx: margin, marginy: margin });
  for (const { id, width, height } of boxes) graph.setNode(id, { width, height });
  for (const { from, to, size } of edges) graph.setEdge(from, to, { ...size, labelpos: 'c' });
  layout(graph);
  const routes = edges.map((edge): [E, Route] => {
    const { from, to } = edge;
    const { points, x, y } = graph.edge(from, to);
    const bends = points.slice(1, -1);
    const [start, end] = [port(graph.node(from), bends[0]), port(graph.node(to), bends.at(-1))];
    const straight = { x: end.x, y: end.y - down / 3 };
    return [edge, { line: curveThrough(start, [...bends, straight], end), head: headAt(end), label: { x, y } }];
  });
  const { width, height } = graph.graph();
  return { width, height, frames: boxes.map((box) => [box, graph.node(box.id)]), routes };
}

function rowsCrossed(edges: readonly Edge[]): number {
  const rows = new Map<string, number>();
  const rowOf = (id: string): number =>
    getOrCreate(rows, id, () => Math.max(0, ...edges.filter(({ to }) => to === id).map(({ from }) => rowOf(from) + 1)));
  return sum(edges.map(({ from, to }) => rowOf(to) - rowOf(from)));
}

/** Arrows use only the top and bottom of a box. From its side they would pass behind its neighbours. */
function port({ x, y, width, height }: Frame, towards: Point): Point {
  return {
    x: x + Math.tanh((towards.x - x) / (2 * width)) * width * 0.4,
    y: y + (Math.sign(towards.y - y) * height) / 2,
  };
}

/** Curves from the middle of one stretch to the middle of the next, so that it ends straight. */
function curveThrough(start: Point, points: readonly Point[], end: Point): string {
  const bends = points.map((point, index) => {
    const next = points[index + 1] ?? end;
    return `Q${pair(point)} ${pair({ x: (point.x + next.x) / 2, y: (point.y + next.y) / 2 })}`;
  });
  return `M${pair(start)} ${bends.join(' ')} L${pair(end)}`;
}

const headAt = (tip: Point): string => `M${pair(tip)} l-3.2,-7 h6.4 z`;
const pair = ({ x, y }: Point): string => `${x.toFixed(1)},${y.toFixed(1)}`;

/** In a monospaced font of 12 pixels, where it is known without measuring. East Asian letters and emoji count twice. */
export const pixelWidthOf = (text: string): number =>
  Math.ceil(text.replace(/[\u2e80-\u{10ffff}]/gu, 'xx').length * 7.3);
