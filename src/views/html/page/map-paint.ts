import type { ZoomTransform } from 'd3-zoom';
import type { State } from '../types.ts';
import { type Geometry, MARGIN, type Unit } from './map-geometry.ts';
import { SIGNS, STATES } from './states.tsx';

/** The least side on which a sign can be read. */
const LEGIBLE = 8;
/** Up to this many failed units are enlarged until their sign can be. */
const MOST_ENLARGED = 300;

export interface Scene {
  readonly geometry: Geometry;
  readonly transform: ZoomTransform;
  readonly layers: ReadonlyMap<State, readonly Unit[]>;
}

/** Failed units come last, so that nothing covers them. Colours are the style sheet's. */
export function paint(canvas: HTMLCanvasElement, { geometry, transform, layers }: Scene): void {
  const { width, height } = geometry;
  const ratio = window.devicePixelRatio;
  canvas.width = (width + MARGIN.left) * ratio;
  canvas.height = (height + MARGIN.bottom) * ratio;
  const pen = canvas.getContext('2d')!;
  const style = getComputedStyle(canvas);
  const colour = (name: string): string => style.getPropertyValue(`--${name}`);
  const [x, y] = [transform.rescaleX(geometry.x), transform.rescaleY(geometry.y)];
  pen.setTransform(ratio, 0, 0, ratio, MARGIN.left * ratio, 0);
  pen.fillStyle = colour('well');
  pen.fillRect(0, 0, width, height);

  const rule = (left: number, top: number, across: number, down: number): void => {
    pen.fillStyle = colour('line');
    pen.fillRect(Math.round(left), Math.round(top), across, down);
    pen.fillStyle = colour('faint');
  };
  const [columns, rows] = [Math.floor(width / 90), Math.floor(height / 55)];
  Object.assign(pen, { font: `11px ${style.fontFamily}`, textBaseline: 'middle', textAlign: 'center' });
  for (const tick of x.ticks(columns)) {
    rule(x(tick), 0, 1, height + 3);
    if (x(tick) < width - 16) pen.fillText(x.tickFormat(columns)(tick), x(tick), height + 13);
  }
  pen.textAlign = 'right';
  for (const tick of y.ticks(rows)) {
    rule(-3, y(tick), width + 3, 1);
    if (y(tick) > 6) pen.fillText(y.tickFormat(rows)(tick), -7, y(tick), MARGIN.left - 7);
  }

  pen.rect(0, 0, width, height);
  pen.clip();
  const cell = geometry.cell * transform.k;
  for (const state of STATES) {
    const units = layers.get(state) ?? [];
    const least = state === 'failed' && units.length <= MOST_ENLARGED ? LEGIBLE + 1 : 2;
    const side = Math.max(least, cell >= 5 ? cell * 0.92 : cell + 0.4);
    const sign = side >= LEGIBLE && state !== 'done' ? new Path2D(SIGNS[state]) : undefined;
    Object.assign(pen, {
      fillStyle: colour(state),
      strokeStyle: colour('on-state'),
      lineWidth: 1.3,
      lineCap: 'round',
      lineJoin: 'round',
    });
    for (const unit of units) {
      const [left, top] = [x(unit[1]) - side / 2, y(unit[2]) - side / 2];
      if (left > width || top > height || left < -side || top < -side) continue;
      pen.fillRect(left, top, side, side);
      if (!sign) continue;
      pen.save();
      pen.transform(side / 10, 0, 0, side / 10, left, top);
      pen.stroke(sign);
      pen.restore();
    }
  }
}
