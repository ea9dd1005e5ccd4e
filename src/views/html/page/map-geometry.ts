import { extent, median } from 'd3-array';
import { type Quadtree, quadtree } from 'd3-quadtree';
import { type ScaleLinear, scaleLinear } from 'd3-scale';
import type { UnitMap } from '../types.ts';

export type Unit = UnitMap['units'][number];

/** Around the plot, for the axes. */
export const MARGIN = { left: 46, bottom: 22 };
const HEIGHT = { least: 410, most: 560 };
const LARGEST_CELL = 34;
/** Beyond this ratio of their spans, x and y are taken for different quantities and scaled apart. */
const MOST_ASPECT = 20;
const SAMPLE = 200;

/** Where the units lie before any zoom, in pixels of the plot. */
export class Geometry {
  readonly width: number;
  readonly height: number;
  readonly x: ScaleLinear<number, number>;
  readonly y: ScaleLinear<number, number>;
  /** The usual distance between neighbours, and so the side of a unit's square. */
  readonly cell: number;
  private readonly tree: Quadtree<Unit>;

  constructor(
    private readonly units: readonly Unit[],
    wholeWidth: number,
  ) {
    this.width = Math.max(100, wholeWidth - MARGIN.left);
    const [xs, ys] = ([1, 2] as const).map((axis) => extent(units, (unit) => unit[axis])) as [
      [number, number],
      [number, number],
    ];
    const [across, down] = [xs[1] - xs[0], ys[1] - ys[0]];
    const [spanX, spanY] = [across || down || 1, down || across || 1];
    const isAlike = Math.max(spanX / spanY, spanY / spanX) <= MOST_ASPECT;
    const padding = LARGEST_CELL * 1.4;
    const wanted = isAlike ? ((this.width - padding) * down) / spanX + padding : 0;
    this.height = Math.round(Math.min(this.width * 0.85, HEIGHT.most, Math.max(HEIGHT.least, wanted)));
    const [fitX, fitY] = [
      (this.width - padding) / (across || Number.MIN_VALUE),
      (this.height - padding) / (down || Number.MIN_VALUE),
    ];
    const common = across || down ? Math.min(fitX, fitY) : LARGEST_CELL;
    this.x = scaleAround(xs, isAlike ? common : fitX, [0, this.width]);
    this.y = scaleAround(ys, isAlike ? common : fitY, [this.height, 0]);
    this.tree = quadtree(
      [...units],
      ([, x]) => this.x(x),
      ([, , y]) => this.y(y),
    );
    const every = Math.ceil(units.length / SAMPLE);
    const gaps = units
      .filter((_, at) => at % every === 0)
      .map((unit) => this.closest(unit, (dx, dy) => Math.max(Math.abs(dx), Math.abs(dy)))?.cost);
    this.cell = Math.min(LARGEST_CELL, median(gaps) ?? LARGEST_CELL);
  }

  placeOf([, x, y]: Unit): [number, number] {
    return [this.x(x), this.y(y)];
  }

  unitAt([x, y]: [number, number], within: number): Unit | undefined {
    return this.tree.find(x, y, within);
  }

  /** The next unit in a direction, rather one that lies straight ahead than a nearer one to the side. */
  neighbour(from: Unit, [towardsX, towardsY]: readonly [number, number]): Unit | undefined {
    return this.closest(from, (dx, dy) => {
      const ahead = dx * towardsX + dy * towardsY;
      return ahead > 0 ? ahead + 3 * Math.abs(dx * towardsY - dy * towardsX) : 0;
    })?.unit;
  }

  /** The unit of the least cost above 0. */
  private closest(from: Unit, costOf: (dx: number, dy: number) => number): { unit: Unit; cost: number } | undefined {
    const [perX, perY] = [this.x(from[1] + 1) - this.x(from[1]), this.y(from[2] + 1) - this.y(from[2])];
    let best: { unit: Unit; cost: number } | undefined;
    for (const unit of this.units) {
      const cost = costOf((unit[1] - from[1]) * perX, (unit[2] - from[2]) * perY);
      if (cost > 0 && (!best || cost < best.cost)) best = { unit, cost };
    }
    return best;
  }
}

function scaleAround(
  [least, most]: [number, number],
  pixelsPerUnit: number,
  range: [number, number],
): ScaleLinear<number, number> {
  const [middle, half] = [(least + most) / 2, Math.max(...range) / pixelsPerUnit / 2];
  return scaleLinear([middle - half, middle + half], range);
}
