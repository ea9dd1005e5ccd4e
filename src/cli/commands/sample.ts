import { readFileSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry, ifPresent } from '../../common/files.ts';
import { didYouMean } from '../../common/nearest.ts';
import { writeOutput } from '../../common/output-file.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { table } from '../../common/table.ts';
import { counted, someOf } from '../../common/words.ts';
import { filesOf, listSamples } from '../../recipe/samples.ts';

interface Options extends JsonOptions {
  readonly list?: boolean;
  readonly output?: string;
  readonly force?: boolean;
}

export async function main(name: string | undefined, options: Options): Promise<ExitCode> {
  const samples = listSamples();
  if (name === undefined || options.list) {
    if (wantsJson(options)) await printJson({ samples }, options.query);
    else
      print(
        table(
          ['Sample', 'What it is'],
          samples.map((sample) => [sample.name, sample.description]),
        ),
      );
    return ExitCode.done;
  }
  const sample = samples.find((one) => one.name === name || basename(one.path) === name);
  if (!sample) {
    const hint = didYouMean(
      name,
      samples.map((one) => one.name),
    );
    throw new UserError(`There is no sample "${name}".${hint} "spflow sample --list" names them all.`);
  }

  const { output = sample.folder ? sample.name : '.' } = options;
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
  if (taken.length > 0 && !options.force) {
    throw new UserError(`Nothing was copied, since it would replace ${someOf(taken)}. Use -o or --force.`);
  }
  for (const { from, to, content } of wanted)
    writeOutput(to, content, { executable: (statSync(from).mode & 0o100) !== 0 });

  if (wantsJson(options)) await printJson({ files: copies.map(({ to }) => to) }, options.query);
  else print(`Copied ${first}${copies.length > 1 ? `, and ${counted(copies.length - 1, 'file')} that it needs` : ''}`);
  return ExitCode.done;
}
