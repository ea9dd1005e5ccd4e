import { type JsonOptions, printResult } from '../../common/print.ts';
import { table } from '../../common/table.ts';
import { counted } from '../../common/words.ts';
import { copySample, listSamples } from '../../recipe/samples.ts';

interface Options extends JsonOptions {
  readonly list?: boolean;
  readonly output?: string;
  readonly force?: boolean;
}

export async function main(name: string | undefined, options: Options): Promise<void> {
  if (name === undefined || options.list) {
    const samples = listSamples();
    const rows = samples.map((sample) => [sample.name, sample.description]);
    return printResult(options, { samples }, () => [table(['Sample', 'What it is'], rows)]);
  }
  const files = copySample(name, options.output, options.force);
  const others = files.length > 1 ? `, and ${counted(files.length - 1, 'file')} that it needs` : '';
  return printResult(options, { files }, () => [`Copied ${files[0]}${others}`]);
}
