import { type Selection, select } from 'd3-selection';
import { type D3ZoomEvent, type ZoomTransform, zoom, zoomIdentity } from 'd3-zoom';
import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import type { DrawnState } from '../../counts.ts';
import { Geometry, MARGIN, type Unit } from './map-geometry.ts';
import { SIGNS, STATES } from './parts.tsx';

const DIRECTIONS: Record<string, readonly [number, number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const ZOOMS: Record<string, number> = { '+': 2, '=': 2, '-': 0.5, '0': 0 };
/** In pixels: how far a unit can be enlarged, and how near the pointer must come to a small one. */
const LARGEST_CELL = 80;
const REACH = 8;

interface Props {
  readonly label: string;
  readonly axes: readonly [x: string, y: string];
  readonly width: number;
  readonly units: readonly Unit[];
  readonly layers: Drawing['layers'];
  readonly picked: Unit | undefined;
  onPick(unit: Unit | undefined): void;
  onHover(unit: Unit | undefined): void;
}

export function MapCanvas({ label, axes, width: whole, units, layers, picked, onPick, onHover }: Props): JSX.Element {
  const canvas = useRef<HTMLCanvasElement>(null);
  const surface = useRef<HTMLDivElement>(null);
  const geometry = useMemo(() => new Geometry(units, whole), [units, whole]);
  const { width, height, cell } = geometry;
  const [transform, setTransform] = useState(zoomIdentity);
  const zoomer = useMemo(
    () =>
      zoom<HTMLDivElement, unknown>()
        .scaleExtent([1, Math.max(16, LARGEST_CELL / cell)])
        .translateExtent([
          [0, 0],
          [width, height],
        ])
        // A bare wheel, or one finger, goes on scrolling the page.
        .filter((event) =>
          event.type === 'wheel' ? event.ctrlKey || event.metaKey : !event.button && event.touches?.length !== 1,
        )
        .on('zoom', (event: D3ZoomEvent<HTMLDivElement, unknown>) => setTransform(event.transform)),
    [width, height, cell],
  );
  const area = (): Selection<HTMLDivElement, unknown, null, undefined> => select(surface.current!);
  const zoomBy = (factor: number): void =>
    zoomer.scaleBy(area(), factor, picked && transform.apply(geometry.placeOf(picked)));

  useLayoutEffect(() => void area().call(zoomer).call(zoomer.transform, zoomIdentity), [zoomer]);
  useLayoutEffect(() => {
    const repaint = (): void => paint(canvas.current, { geometry, transform, layers });
    const scheme = matchMedia('(prefers-color-scheme: dark)');
    repaint();
    scheme.addEventListener('change', repaint);
    return () => scheme.removeEventListener('change', repaint);
  }, [geometry, transform, layers]);
  const ring = picked && transform.apply(geometry.placeOf(picked));
  useEffect(() => {
    if (ring && (ring[0] < 0 || ring[0] > width || ring[1] < 0 || ring[1] > height))
      zoomer.translateTo(area(), ...geometry.placeOf(picked));
  }, [picked]);

  const under = ({ clientX, clientY, currentTarget }: MouseEvent & { currentTarget: Element }): Unit | undefined => {
    const { left, top } = currentTarget.getBoundingClientRect();
    return geometry.unitAt(
      transform.invert([clientX - left, clientY - top]),
      Math.max(cell * 0.71, REACH / transform.k),
    );
  };
  const press = (event: KeyboardEvent): void => {
    const [direction, factor] = [DIRECTIONS[event.key], ZOOMS[event.key]];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (direction) onPick(picked ? (geometry.neighbour(picked, direction) ?? picked) : units[0]);
    else if (factor !== undefined) zoomBy(factor);
    else return;
    event.preventDefault();
    onHover(undefined);
  };
  const side = Math.max(12, cell * transform.k + 2);
  return (
    <>
      <div class="above-map">
        <p class="axis y">↑ {axes[1]}</p>
        <div class="zoom">
          <button type="button" aria-label="Zoom in" onClick={() => zoomBy(2)}>
            +
          </button>
          <button type="button" aria-label="Zoom out" disabled={transform.k === 1} onClick={() => zoomBy(0.5)}>
            −
          </button>
        </div>
      </div>
      <div class="map">
        <canvas ref={canvas} style={{ width: `${width + MARGIN.left}px`, height: `${height + MARGIN.bottom}px` }} />
        <div
          ref={surface}
          class="surface"
          style={{ left: `${MARGIN.left}px`, width: `${width}px`, height: `${height}px` }}
          role="application"
          // biome-ignore lint/a11y/noNoninteractiveTabindex: the arrow keys move over it
          tabIndex={0}
          aria-label={`${label}. Arrow keys move between units; plus, minus and 0 zoom.`}
          onPointerMove={(event) => onHover(under(event))}
          onPointerLeave={() => onHover(undefined)}
          onClick={(event) => onPick(under(event))}
          onKeyDown={press}
        >
          {ring && (
            <span
              class="ring"
              style={{ left: `${ring[0]}px`, top: `${ring[1]}px`, width: `${side}px`, height: `${side}px` }}
            />
          )}
        </div>
      </div>
      <p class="axis x">{axes[0]} →</p>
    </>
  );
}

/** The least side on which a sign can be read. */
const LEGIBLE = 8;
/** Up to this many failed units are enlarged until their sign can be. */
const MOST_ENLARGED = 300;

interface Drawing {
  readonly geometry: Geometry;
  readonly transform: ZoomTransform;
  readonly layers: ReadonlyMap<DrawnState, readonly Unit[]>;
}

/** Failed units come last, so that nothing covers them. Colours are the style sheet's. */
function paint(canvas: HTMLCanvasElement | null, { geometry, transform, layers }: Drawing): void {
  const pen = canvas?.getContext('2d');
  if (!canvas || !pen) return;
  const { width, height } = geometry;
  const ratio = window.devicePixelRatio;
  canvas.width = (width + MARGIN.left) * ratio;
  canvas.height = (height + MARGIN.bottom) * ratio;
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
