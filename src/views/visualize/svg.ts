import type { Point } from '@dagrejs/dagre';
import { UserError } from '../../common/errors.ts';
import { escaped } from '../../common/wording.ts';
import type { Arrow, Box, Diagram } from './diagram.ts';
import { type Frame, layOut, MAX_PARTS, MAX_ROWS_CROSSED, pixelWidthOf, type Route } from './layout.ts';

const LINE = 16;
const PADDING = 10;
const MARGIN = 20;
const TITLE = 30;
const GREY = '#495057';

export function toSvg({ title, boxes, arrows }: Diagram): string {
  const laid = layOut(
    boxes.map((box) => ({
      ...box,
      width: Math.max(...box.lines.map(pixelWidthOf)) + 2 * PADDING,
      height: box.lines.length * LINE + PADDING,
    })),
    arrows.map((arrow) => ({ ...arrow, size: { width: pixelWidthOf(arrow.label), height: arrow.label ? LINE : 0 } })),
    { across: 24, down: 48, margin: MARGIN },
  );
  if (!laid) {
    throw new UserError(
      `This graph is over the limit for SVG: ${MAX_PARTS} boxes and arrows, and ${MAX_ROWS_CROSSED} rows crossed by ` +
        'arrows. Use --format dot or mermaid.',
    );
  }
  const width = Math.ceil(Math.max(laid.width, pixelWidthOf(title) * 1.4 + 2 * MARGIN));
  const height = Math.ceil(laid.height + TITLE);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="12">`,
    `<title>${escaped(title)}</title>`,
    `<rect width="${width}" height="${height}" fill="#ffffff"/>`,
    `<text x="${MARGIN}" y="${TITLE}" font-size="16" font-weight="bold">${escaped(title)}</text>`,
    `<g transform="translate(0 ${TITLE})">`,
    ...laid.routes.map(([arrow, route]) => drawArrow(arrow, route)),
    ...laid.routes.flatMap(([{ label }, route]) => (label ? drawLabel(label, route.label) : [])),
    ...laid.frames.map(([box, frame]) => drawBox(box, frame)),
    '</g>',
    '</svg>',
    '',
  ].join('\n');
}

function drawBox({ shape, lines, fill }: Box, { x, y, width, height }: Frame): string {
  const corner = { x: x - width / 2, y: y - height / 2 };
  const radius = { task: 6, end: height / 2, note: 0 }[shape];
  const texts = lines.map((line, index) => {
    const place = at({ x: shape === 'note' ? corner.x + PADDING : x, y: corner.y + (index + 1) * LINE + 1 });
    const look = index === 0 ? 'font-weight="bold"' : `fill="${GREY}"`;
    return `<text ${place} text-anchor="${shape === 'note' ? 'start' : 'middle'}" ${look}>${escaped(line)}</text>`;
  });
  return `<g><rect ${at(corner)} width="${width}" height="${height}" rx="${radius}" fill="${fill}" stroke="${GREY}"/>${texts.join('')}</g>`;
}

function drawArrow({ dashed }: Arrow, { line, head }: Route): string {
  return `<path d="${line}" fill="none" stroke="${GREY}"${dashed ? ' stroke-dasharray="5 4"' : ''}/><path d="${head}" fill="${GREY}"/>`;
}

function drawLabel(label: string, { x, y }: Point): string {
  const width = pixelWidthOf(label);
  return (
    `<rect ${at({ x: x - width / 2, y: y - LINE / 2 })} width="${width}" height="${LINE}" fill="#ffffff"/>` +
    `<text ${at({ x, y: y + 4 })} text-anchor="middle" font-size="11" fill="${GREY}">${label}</text>`
  );
}

const at = ({ x, y }: Point): string => `x="${x.toFixed(1)}" y="${y.toFixed(1)}"`;
