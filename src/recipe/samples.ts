import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, parse } from 'node:path';
import { packageRoot } from '../common/package-root.ts';

const FOLDERS = ['recipes/examples', 'recipes', 'fragments'];
const SAMPLE = /\.(yaml|csv)$/;

export interface Sample {
  readonly name: string;
  /** Its recipe or table. */
  readonly path: string;
  /** Set when all of this folder is the sample. */
  readonly folder?: string;
  /** The first sentence of its opening comment. */
  readonly description: string;
}

export function listSamples(): Sample[] {
  const folders = FOLDERS.map((folder) => join(packageRoot, folder));
  const loose = folders.flatMap((folder) => entriesOf(folder).filter((path) => SAMPLE.test(path)));
  const whole = entriesOf(join(packageRoot, 'recipes'))
    .filter((path) => statSync(path).isDirectory() && !folders.includes(path))
    .flatMap((folder) =>
      entriesOf(folder)
        .filter((path) => path.endsWith('.yaml'))
        .slice(0, 1)
        .map((path) => ({ name: basename(folder), path, folder })),
    );
  return [...whole, ...loose.map((path) => ({ name: parse(path).name, path }))].map((sample) => {
    const comment = /^# (.*?)(?:\.\s|$)/m.exec(readFileSync(sample.path, 'utf8'))?.[1];
    return { ...sample, description: comment ?? (sample.path.endsWith('.csv') ? 'A table for --bulk-input' : '') };
  });
}

function entriesOf(folder: string): string[] {
  return readdirSync(folder)
    .filter((name) => name !== '__pycache__')
    .sort()
    .map((name) => join(folder, name));
}

/** The sample's own file, then those beside it that it includes or reads, relative to its folder. */
export function filesOf({ path, folder: whole }: Sample): string[] {
  const folder = dirname(path);
  const neighbours = entriesOf(folder).map((entry) => basename(entry));
  const entries = new Set([basename(path), ...(whole ? neighbours : [])]);
  for (const entry of entries) {
    if (!SAMPLE.test(entry)) continue;
    const text = readFileSync(join(folder, entry), 'utf8').replace(/(^|\s)#.*/g, '');
    for (const [, read, named] of text.matchAll(/recipe\.dir \}\}\/([\w.-]+)|([\w.-]+\.yaml)/g)) {
      if (neighbours.includes(read ?? named!)) entries.add(read ?? named!);
    }
  }
  const within = (entry: string): string[] =>
    statSync(join(folder, entry)).isDirectory()
      ? entriesOf(join(folder, entry)).flatMap((inner) => within(join(entry, basename(inner))))
      : [entry];
  return [...entries].flatMap(within);
}
