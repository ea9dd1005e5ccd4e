import { UserError } from '../../common/errors.ts';
import type { Diagram } from './diagram.ts';

/** The first ending of each is the one that spflow gives a file. */
export const ENDINGS = {
  svg: ['.svg'],
  mermaid: ['.mmd', '.mermaid'],
  dot: ['.dot', '.gv'],
  png: ['.png'],
  pdf: ['.pdf'],
};
export type Format = keyof typeof ENDINGS;

export async function draw(diagram: Diagram, format: Format): Promise<string | Uint8Array> {
  if (format === 'mermaid') return toMermaid(diagram);
  if (format === 'dot') return toDot(diagram);
  if (format === 'svg') return (await import('./svg.ts')).toSvg(diagram);
  const { execa } = await import('execa');
  const options = { input: toDot(diagram), encoding: 'buffer', stripFinalNewline: false, reject: false } as const;
  const result = await execa('dot', [`-T${format}`], options);
  if (result.code === 'ENOENT') {
    throw new UserError(`A ${format} needs Graphviz, and its "dot" is not on the PATH. --format svg needs nothing.`);
  }
  if (result.failed) throw new UserError(`Graphviz could not draw a ${format}: ${result.message}`);
  return result.stdout;
}

function toMermaid({ boxes, arrows }: Diagram): string {
  const escaped = (text: string): string => text.replace(/["#$%&*:<>\\`|]/g, (sign) => `#${sign.charCodeAt(0)};`);
  return [
    'graph TD',
    ...boxes.map(({ id, shape, lines }) => {
      const label = `"${lines.map(escaped).join('<br/>')}"`;
      return `  ${id}${shape === 'end' ? `([${label}])` : `[${label}]`}`;
    }),
    ...arrows.map(
      ({ from, to, label, dashed }) => `  ${from} ${dashed ? '-.->' : '-->'}${label && `|${label}|`} ${to}`,
    ),
    ...boxes.map(({ id, fill }) => `  style ${id} fill:${fill},color:#212529`),
    '',
  ].join('\n');
}

function toDot({ title, boxes, arrows }: Diagram): string {
  const escaped = (text: string): string => text.replace(/["\\]/g, '\\$&').replaceAll('&', '&amp;');
  const shapes = { task: 'box', end: 'oval', note: 'note' };
  return [
    `digraph "${escaped(title)}" {`,
    `  graph [label="${escaped(title)}", labelloc=t, fontname=Helvetica];`,
    '  node [style="filled,rounded", fontname=Helvetica, fontsize=12];',
    '  edge [fontname=Helvetica, fontsize=10];',
    ...boxes.map(({ id, shape, lines, fill }) => {
      const label = lines.map(escaped).join('\\n');
      return `  ${id} [label="${label}", shape=${shapes[shape]}, fillcolor="${fill}"];`;
    }),
    ...arrows.map(
      ({ from, to, label, dashed }) => `  ${from} -> ${to} [label="${label}"${dashed ? ', style=dashed' : ''}];`,
    ),
    '}',
    '',
  ].join('\n');
}
