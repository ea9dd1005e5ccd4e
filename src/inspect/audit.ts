import { dirname } from 'node:path';
import { ExitCode, UserError } from '../common/errors.ts';
import { isOnPath, isWithin, relativeIfWithin, statIfPresent } from '../common/files.ts';
import { firstLines, paragraphs, printable, titled } from '../common/wording.ts';
import { counted } from '../common/words.ts';
import type { FailedLine } from '../journal/records.ts';
import type { Instance, UnitTask } from '../plan/graph.ts';
import { inWorkspace, type Maker, makersOf } from '../plan/makers.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';
import { NameFinder } from '../run/reading/names.ts';
import { declaredInputsOf, inputsLine } from './declared.ts';
import { type EnterOptions, enter, type Host, withTrial } from './entering.ts';
import type { Session } from './session.ts';
import { describeEnd } from './shell.ts';
import { type Accesses, readTraces, straceInto } from './trace.ts';

const MOST_LISTED = 30;
/** Python reads a module from here, and then only looks at the time of its source. */
const BYTECODE = /\/__pycache__\/([^/.]+)\.[^/]*pyc$/;

/** Paths count from the workspace. */
interface Audit {
  readonly instance: string;
  readonly exit_code: number;
  readonly line?: FailedLine;
  /** Files whose edits would rerun nothing. */
  readonly undeclared_reads: readonly string[];
  /** Products of other instances, which a run need not have in place for this one. */
  readonly undeclared_products: readonly { readonly path: string; readonly made_by: string; readonly advice: string }[];
  readonly undeclared_writes: readonly string[];
  /** The task's `inputs`, with the undeclared reads added. */
  readonly inputs?: string;
}

export async function audit(selector: string, options: EnterOptions, host: Host): Promise<Audit> {
  if (!options.allocate && !isOnPath('strace'))
    throw new UserError('audit needs strace, which is not on the PATH. Install it, or load its module.');
  const entry = await enter(selector, options, host);
  const { type } = entry.workflow.resolver.taskOf(entry.instance.stage).operator;
  if (type === 'docker_run' || type === 'ssh')
    throw new UserError(
      `strace cannot follow ${entry.instance.name} through its ${type} operator. Audit it with a local one.`,
    );
  if (entry.instance.stage.service)
    throw new UserError(`${entry.instance.name} is a service, whose script does not end.`);
  return withTrial(entry, { ...options, made: 'discard' }, host, async (session) => {
    const { instance, folder } = session;
    const { cwd, scope } = session.prepare(instance);
    const declared = declaredInputsOf(session.workflow, instance);
    const names = await new NameFinder(session.workflow, new Map(), () => false).namesOf(instance, scope, declared);
    const { status, line } = await session.runScript(instance, { under: straceInto(folder), stdout: 2 });
    if (session.isStopped) throw new UserError('Stopped.', ExitCode.interrupted);
    const accesses = readTraces(folder, cwd);
    if (!accesses)
      throw new UserError('strace could not start the script, so nothing is known of its files.', ExitCode.unknown);
    const counting = [...declared, ...names.files.map(({ path }) => path)];
    return { instance: instance.name, exit_code: status, line, ...(await undeclared(session, accesses, counting)) };
  });
}

async function undeclared(
  { workflow, instance }: Session,
  accesses: Accesses,
  inputs: readonly string[],
): Promise<Omit<Audit, 'instance' | 'exit_code'>> {
  const { recipe, resolver, outputs, fileSets } = workflow;
  const dir = resolver.dirOf(instance);
  const ours = [
    resolver.runDir,
    dirname(resolver.logOf(instance)),
    ...outputs.products(instance).map(({ path }) => path),
    ...resolver.sideFilesOf(instance),
  ];
  const isUnder = (path: string, folders: readonly string[]): boolean =>
    folders.some((folder) => isWithin(path, folder));
  const filesAmong = async (paths: Iterable<string>): Promise<string[]> => {
    const files = new Set<string>();
    for (const path of [...paths].map((one) => inWorkspace(workflow, one))) {
      if (isUnder(path, ours) || path.includes('/__pycache__/') || /^\/(proc|sys|dev)\//.test(path)) continue;
      if ((await statIfPresent(path).catch(() => undefined))?.isFile()) files.add(path);
    }
    return [...files].sort();
  };
  const isNear = (path: string): boolean => isWithin(path, dir) || fileSets.labelOf(path) !== undefined;
  const written = (await filesAmong(accesses.written)).filter(isNear);
  const [known, isWritten] = [new Set(inputs), new Set(written)];
  const isKnown = (path: string): boolean => known.has(path) || (path !== '/' && isKnown(dirname(path)));
  const read = (await filesAmong([...accesses.read].map((path) => path.replace(BYTECODE, '/$1.py')))).filter(
    (path) => !isWritten.has(path),
  );

  const makers = makersOf(workflow, read);
  const upstream = upstreamOf(workflow, instance);
  const sideFiles = new Set(
    [...upstream].flatMap((unitTask) => resolver.sideFilesOf(workflow.graph.instance(unitTask))),
  );
  const reads = read.filter((path) => !makers.has(path) && !isKnown(path) && !sideFiles.has(path) && isNear(path));
  const shown = (path: string): string => relativeIfWithin(path, recipe.workspaceDir);
  return {
    undeclared_reads: reads.map(shown),
    undeclared_products: [...makers].flatMap(([path, maker]) => {
      const advice = adviceOn(maker, instance, upstream);
      return advice ? { path: shown(path), made_by: maker.instance.name, advice } : [];
    }),
    undeclared_writes: written.map(shown),
    inputs: reads.length > 0 ? inputsLine(workflow, instance, reads.map(shown)) : undefined,
  };
}

function upstreamOf({ graph }: Workflow, { unitTask }: Instance): Set<UnitTask> {
  const upstream = new Set([unitTask]);
  for (const one of upstream) graph.forEachDependency(one, (dependency) => upstream.add(dependency));
  return upstream;
}

function adviceOn(
  { instance: maker, output }: Maker,
  { stage }: Instance,
  upstream: ReadonlySet<UnitTask>,
): string | undefined {
  if (!upstream.has(maker.unitTask)) {
    return stage.links.some(({ to }) => to === maker.stage) || maker.stage === stage
      ? 'it belongs to a unit that this instance does not wait for'
      : `add ${maker.stage.name} to "depends_on"`;
  }
  const isReader = maker.stage.products.some(
    ({ name, readers }) => name === output.name && readers.includes(stage.name),
  );
  if (isReader || !LIFE[output.life].isReclaimed) return undefined;
  return `add ${stage.name} to "read_by" of its product "${output.name}", or it may be reclaimed first`;
}

export function auditText(found: Audit): string[] {
  const { instance, undeclared_reads: reads, undeclared_products: products, undeclared_writes: writes } = found;
  const listed = (title: string, lines: readonly string[]): string[] =>
    titled(title, firstLines(lines, MOST_LISTED, ' (--json lists them)'));
  const isClean = reads.length + products.length + writes.length === 0;
  return paragraphs(
    listed(`${instance} read ${counted(reads.length, 'undeclared file')}, whose edits would rerun nothing:`, reads),
    listed('Give the task this line:', found.inputs ? [found.inputs] : []),
    found.inputs ? ['A file that another task writes belongs under that task\'s "products" instead.'] : [],
    listed(
      `${instance} read products that a run does not keep in place for it:`,
      products.map(({ path, made_by: maker, advice }) => `${path}, of ${maker}: ${advice}`),
    ),
    listed(
      `${instance} wrote ${counted(writes.length, 'file')} outside its products, which no run clears or checks:`,
      writes,
    ),
    isClean ? [`${instance} read and wrote no undeclared file in the workspace.`] : [],
    found.exit_code === 0
      ? []
      : [
          ...describeEnd({ status: found.exit_code, line: found.line }),
          'What it would have done after that is not known.',
        ],
  ).map(printable);
}
