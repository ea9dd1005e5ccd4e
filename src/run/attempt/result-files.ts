import { basename, join } from 'node:path';
import { textIfPresent, writeWhole } from '../../common/files.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Resolver } from '../../plan/resolver.ts';
import { jsonText, parseJson } from '../../probes/numerals.ts';
import type { Judgement } from './judge.ts';

/** The outputs.json, result.json and results.json of a plain recipe's run folder, as sflow writes them. */
export class ResultFiles {
  /** Each task's part of results.json. It is rewritten at every success, and spelling it all anew would dominate a large sweep. */
  private entries: Map<string, string> | undefined;

  constructor(private readonly resolver: Resolver) {}

  write(instance: Instance, { parsed, outputs }: Judgement): void {
    const { stage } = instance;
    const { resolver } = this;
    if (resolver.recipe.settings.journalsResults) return;
    const task = instance.stem;
    const dir = resolver.dirOf(instance);
    if (outputs) {
      const specs = resolver.taskOf(stage).outputs.map(({ pattern, source }) => ({ pattern, source }));
      writeWhole(join(dir, 'outputs.json'), jsonText({ task, specs, outputs }));
    }
    if (!parsed) return;
    const { texts: _, ...result } = parsed;
    const status = 'COMPLETED';
    writeWhole(join(dir, 'result.json'), sortedJson({ schema_version: 'sflow.result.v1', task, status, ...result }));
    this.addToIndex(task, { status, ok: parsed.ok, result_file: `${task}/result.json`, values: parsed.values });
  }

  private addToIndex(task: string, entry: unknown): void {
    const { runDir } = this.resolver;
    const path = join(runDir, 'results.json');
    // A resumed run adds to what the earlier one wrote.
    this.entries ??= readEntries(path);
    const entries = this.entries.set(task, entryText(task, entry));
    const tasks = [...entries.keys()].sort().map((name) => entries.get(name));
    const frame = sortedJson({ schema_version: 'sflow.results.v1', workflow: basename(runDir), tasks: {} });
    writeWhole(
      path,
      frame.replace('{}', () => `{\n${tasks.join(',\n')}\n  }`),
    );
  }
}

function readEntries(path: string): Map<string, string> {
  const { tasks = {} } = parseJson(textIfPresent(path) ?? '{}') as { tasks?: object };
  return new Map(Object.entries(tasks).map(([task, entry]) => [task, entryText(task, entry)]));
}

function entryText(task: string, entry: unknown): string {
  return `    ${JSON.stringify(task)}: ${sortedJson(entry).trimEnd().replaceAll('\n', '\n    ')}`;
}

function sortedJson(data: unknown): string {
  const sorted = (value: unknown): unknown =>
    value && typeof value === 'object' && !Array.isArray(value)
      ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
      : value;
  return jsonText(data, sorted);
}
