import { readdirSync, readFileSync, statSync } from 'node:fs';
import { basename, dirname, join, parse } from 'node:path';
import { UserError } from '../common/errors.ts';
import { hasEntry, ifPresent } from '../common/files.ts';
import { didYouMean } from '../common/nearest.ts';
import { writeOutput } from '../common/output-file.ts';
import { packageRoot } from '../common/package-root.ts';
import { someOf } from '../common/words.ts';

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
function filesOf({ path, folder: whole }: Sample): string[] {
  const folder = dirname(path);
  const neighbours = entriesOf(folder).map((entry) => basename(entry));
  const entries = new Set([basename(path), ...(whole ? neighbours : [])]);
  for (const entry of entries) {
    if (!SAMPLE.test(entry)) continue;
    const text = readFileSync(join(folder, entry), 'utf8').replace(/(^|\s)#.*/g, '');
    for (const [, read, name = read] of text.matchAll(/recipe\.dir \}\}\/([\w.-]+)|([\w.-]+\.yaml)/g)) {
      if (name && neighbours.includes(name)) entries.add(name);
    }
  }
  const within = (entry: string): string[] =>
    statSync(join(folder, entry)).isDirectory()
      ? entriesOf(join(folder, entry)).flatMap((inner) => within(join(entry, basename(inner))))
      : [entry];
  return [...entries].flatMap(within);
}

/** Gives the copies, of which the sample's own file is the first. */
export function copySample(name: string, given: string | undefined, force = false): string[] {
  const samples = listSamples();
  const sample = samples.find((one) => one.name === name || basename(one.path) === name);
  if (!sample) {
    const names = samples.map((one) => one.name);
    throw new UserError(
      `There is no sample "${name}".${didYouMean(name, names)} "spflow sample --list" names them all.`,
    );
  }

  const output = given ?? (sample.folder ? sample.name : '.');
  const first = /\.(ya?ml|csv)$/i.test(output) ? output : join(output, basename(sample.path));
  const copies = filesOf(sample).map((file, index) => {
    const from = join(dirname(sample.path), file);
    return { from, to: index === 0 ? first : join(dirname(first), file), content: readFileSync(from) };
  });
  // Two samples may share a folder of helpers.
  const isShared = ({ to, content }: (typeof copies)[number]): boolean =>
    to !== first && ifPresent(to, () => readFileSync(to))?.equals(content) === true;
  const wanted = copies.filter((copy) => !isShared(copy));
  const taken = wanted.map(({ to }) => to).filter(hasEntry);
  if (taken.length > 0 && !force) {
    throw new UserError(`Nothing was copied, since it would replace ${someOf(taken)}. Use -o or --force.`);
  }
  for (const { from, to, content } of wanted)
    writeOutput(to, content, { executable: (statSync(from).mode & 0o100) !== 0 });

  return copies.map(({ to }) => to);
}
