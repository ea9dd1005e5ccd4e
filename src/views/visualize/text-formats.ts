import type { Diagram } from './diagram.ts';

export function toMermaid({ boxes, arrows }: Diagram): string {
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

export function toDot({ title, boxes, arrows }: Diagram): string {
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
