import { realpathSync, statSync } from 'node:fs';
import { relative, resolve } from 'node:path';
import { groups } from 'd3-array';
import { UserError } from '../common/errors.ts';
import { hasEntry, ifPresent, isWithin } from '../common/files.ts';
import { formatSize } from '../common/quantities.ts';
import { quote } from '../common/shell.ts';
import { sparseTable } from '../common/table.ts';
import { indented, labelled, localTime, printable } from '../common/wording.ts';
import { counted, someOf } from '../common/words.ts';
import { inWorkspace, type Maker, makersOf, realFolderOf } from '../plan/makers.ts';
import type { Workflow } from '../plan/workflow.ts';
import { contentsOf } from '../products/contents.ts';
import { LIFE } from '../products/lives.ts';
import { carriesData, chainOf } from './chain.ts';
import { type InputFile, type MadeProduct, type Making, Makings, type Success } from './makings.ts';

/** Without `--all`, the text has the inputs of so many instances of each task, and so many lines of a script. */
const MOST = { instances: 50, lines: 12, files: 40 };

interface TracedFile {
  readonly path: string;
  readonly instance: string;
  readonly product: string;
  /** `changed`: what is there now is not what the instance made. A persistent product is `unchecked`. */
  readonly state: 'as_made' | 'changed' | 'gone' | 'unchecked';
  readonly successes: readonly Success[];
}

export async function traceFile(workflow: Workflow, given: string): Promise<TracedFile> {
  const path = resolve(given);
  const maker = await makerOf(workflow, path);
  if (!maker) {
    const what = hasEntry(path)
      ? 'is no product of this campaign, and lies in none'
      : 'does not exist, and no task has made it';
    throw new UserError(`${path} ${what}. Only what a task declares under "products" can be traced.`);
  }
  const { instance, output } = maker;
  if (instance.cell('successAt') === 0)
    throw new UserError(
      `${path} belongs to ${instance.name}, which has never succeeded. See: spflow why ${quote(instance.name)}`,
    );
  if (instance.lacks(output.name))
    throw new UserError(`${path} belongs to ${instance.name}, which was skipped or left it unmade.`);
  return {
    path,
    instance: instance.name,
    product: output.name,
    state: await stateOf(workflow, maker, inWorkspace(workflow, path)),
    successes: chainOf(workflow, instance),
  };
}

async function makerOf(workflow: Workflow, path: string): Promise<Maker | undefined> {
  const real = ifPresent(path, () => realpathSync(path)) ?? path;
  const spellings = [path, inWorkspace(workflow, path), real, inWorkspace(workflow, real)];
  const [maker] = makersOf(workflow, spellings).values();
  if (maker || !ifPresent(real, () => realpathSync(real))) return maker;
  // The recipe may reach it through a link of its own. A file is then known by the key of its stamp.
  const { graph, outputs } = workflow;
  const key = statSync(real).isFile() ? (await contentsOf(real))?.key : undefined;
  for (const stage of key ? graph.stages : []) {
    for (let replica = 0; replica < stage.ledger.rows.size; replica++) {
      for (const unit of graph.known(stage.of)) {
        const name = stage.rows(replica).nameOfKey(unit, key ?? 0);
        const instance = name && graph.instance(graph.unitTask(stage, unit), replica);
        const output = instance && outputs.products(instance).find((one) => one.name === name);
        if (instance && output && realFolderOf(output.path) === real) return { instance, output };
      }
    }
  }
  return undefined;
}

async function stateOf({ ownership }: Workflow, { output }: Maker, path: string): Promise<TracedFile['state']> {
  if (!hasEntry(path)) return 'gone';
  if (!LIFE[output.life].isStamped) return 'unchecked';
  const status = await ownership.examine(output);
  return status.is === 'intact' && !status.gained.some((entry) => entry.path === path) ? 'as_made' : 'changed';
}

export function tracedJson(workflow: Workflow, { successes, ...file }: TracedFile): object {
  const { graph, resolver } = workflow;
  const makings = new Makings(workflow);
  const names = new Set(successes.map(({ instance }) => instance.name));
  const chain = successes.flatMap((success) => {
    const making = makings.of(success);
    const from: string[] = [];
    graph.forEachDependency(success.instance.unitTask, (dependency, link) => {
      for (const { name } of carriesData(link) ? graph.instancesOf(dependency, resolver) : [])
        if (names.has(name) && !making?.adopted) from.push(name);
    });
    return making ? { ...making, made_from: from } : [];
  });
  return { ...file, chain, inputs: inputsOf(chain) };
}

function inputsOf(makings: readonly Making[]): InputFile[] {
  const files = new Map(makings.flatMap(({ inputs }) => inputs).map((file) => [`${file.path} ${file.digest}`, file]));
  return [...files.values()].sort((a, b) => (a.path < b.path ? -1 : 1));
}

const STATES: Record<TracedFile['state'], string> = {
  as_made: 'It is as it was made.',
  changed: 'What is there now is not what was made.',
  gone: 'It is no longer there.',
  unchecked: 'It is persistent, so it may have changed since.',
};

/** The first instance of each task stands for the others, unless `all`. */
export function tracedText(
  workflow: Workflow,
  { path, instance, product, state, successes }: TracedFile,
  all: boolean,
): string[] {
  const makings = new Makings(workflow);
  const shown = (one: string): string => (isWithin(one, process.cwd()) ? relative('.', one) || '.' : one);
  const most = (limit: number): number => (all ? Number.POSITIVE_INFINITY : limit);
  const tasks = groups(successes, ({ instance }) => instance.stage.name).map(([, ofTask]) => ({
    count: ofTask.length,
    read: ofTask.slice(0, most(MOST.instances)).flatMap((success) => makings.of(success) ?? []),
  }));
  const blocks = tasks.flatMap(({ count, read }) =>
    read.slice(0, most(1)).map((making) => {
      const others = all ? [] : read.slice(1, 4).map((other) => other.instance);
      const more = count - 1 - others.length;
      const likewise =
        others.length > 0 ? someOf(others) + (more > 0 ? ` and ${counted(more, 'other')}` : '') : undefined;
      return makingText(making, { shown, likewise, lines: most(MOST.lines) });
    }),
  );
  const inputs = inputsOf(tasks.flatMap(({ read }) => read));
  const rows = inputs.slice(0, most(MOST.files)).map((file) => [shown(file.path), file.role, file.digest ?? '']);
  const isCut = rows.length < inputs.length || tasks.some(({ count }) => count > most(MOST.instances));
  const files = [
    ...sparseTable(['file', 'as', 'digest'], rows),
    ...(isCut ? ['Some are left out (--all lists them).'] : []),
  ];
  return [
    `${shown(path)} was made by ${instance}, as its product "${product}". ${STATES[state]}`,
    ...blocks.flatMap((block) => ['', ...block]),
    ...(rows.length > 0 ? ['', 'Input files:', ...indented(files)] : []),
  ].map(printable);
}

function makingText(
  making: Making,
  { shown, likewise, lines }: { shown(path: string): string; likewise?: string; lines: number },
): string[] {
  const { instance, ended, host, job, adopted, edited } = making;
  const script = making.script.trimEnd().split('\n');
  const where = [host && ` on ${host}`, job && `, in job ${job}`].filter(Boolean).join('');
  const describe = ({ path, state, bytes, digest }: MadeProduct): string => {
    const notes = [
      bytes !== undefined && formatSize(bytes),
      digest && `digest ${digest}`,
      state !== 'in_place' && `since ${state}`,
    ];
    return [shown(path), ...notes].filter(Boolean).join(', ');
  };
  const facts = labelled({
    made: making.products.map(describe),
    script: adopted
      ? undefined
      : [...script.slice(0, lines), ...(script.length > lines ? [`... and ${script.length - lines} more lines`] : [])],
    with: edited.length > 0 ? Object.entries(making.variables).map(([name, value]) => `${name} = ${value}`) : undefined,
    read: someOf(making.inputs.flatMap(({ path, role }) => (role === 'list' ? [] : shown(path)))),
    'since then': edited,
    likewise,
  });
  const when = localTime(ended);
  return [
    adopted ? `${instance} was made elsewhere, and adopted ${when}` : `${instance} ended ${when}${where}`,
    ...indented(facts),
  ];
}
