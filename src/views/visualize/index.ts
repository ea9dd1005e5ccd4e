import { UserError } from '../../common/errors.ts';
import type { Diagram } from './diagram.ts';
import { toDot, toMermaid } from './text-formats.ts';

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
