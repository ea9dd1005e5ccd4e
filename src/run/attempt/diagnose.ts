import { readFileSync, rmSync } from 'node:fs';
import type { Slot } from '../../backends/executor.ts';
import { batchSystem } from '../../backends/index.ts';
import { refreshSync } from '../../common/file-cache.ts';
import { ifPresent } from '../../common/files.ts';
import { formatDuration, formatSize } from '../../common/quantities.ts';
import { looksSecret } from '../../common/secrets.ts';
import { type FailedLine, instanceName, type StartRecord, type Verdict } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { tailOf, UNWOUND } from '../../probes/reasons.ts';
import { HIDDEN } from '../../recipe/concealed.ts';
import type { Task, Text } from '../../recipe/types.ts';
import type { Completion } from '../../runner/protocol.ts';
import type { Runner, Running } from '../../runner/runner.ts';
import type { Attempt } from '../../schedule/types.ts';
import { attemptFiles, PATIENCE_SECONDS } from '../launch/script.ts';
import { type Judgement, logRangeOf } from './judge.ts';
import type { StreamedOutput } from './streamed-output.ts';

export type Failure = NonNullable<Verdict['failure']>;

interface ExitEvidence {
  readonly start: StartRecord;
  readonly slot: Slot;
  readonly running: Running;
  /** Only for a task that is an srun step of its own. */
  readonly stepOutput: StreamedOutput | undefined;
  /** Why spflow has told it to stop. */
  readonly stoppedFor: Failure | undefined;
  /** What the probes' last look found. */
  readonly probeFailure: string | undefined;
  /** What its operator's command has said of its own failure. */
  readonly told: Failure | undefined;
  readonly lossOf: (words: string, wasAtLimit?: boolean) => Failure;
}

/** Gives the verdict on an attempt that something else has ended, and the exit status of one that ended by itself. */
export async function diagnoseFailure(evidence: ExitEvidence, completion: Completion): Promise<Verdict | number> {
  const { slot, stepOutput, stoppedFor, probeFailure, told, lossOf } = evidence;
  const { status: exitCode, cpuSeconds } = completion;
  if ((completion.stopped || exitCode !== 0) && evidence.running.isOverMemory)
    return { exitCode, cpuSeconds, failure: stoppedFor ?? outOfMemoryAt(slot.share?.memory ?? evidence.start.memory) };
  // A task that had ended by itself before it was told to stop keeps its success.
  if (completion.stopped || stepOutput?.isStopping)
    return { cpuSeconds, failure: stoppedFor ?? lossOf(await complaintsOf(slot, true)) };
  if (stoppedFor?.cause === 'probe') return { exitCode, failure: stoppedFor };
  if (probeFailure) return { exitCode, failure: { cause: 'probe', message: probeFailure } };
  return told ? { exitCode, failure: told } : unlessKilledFromOutside(evidence, completion);
}

async function unlessKilledFromOutside(
  evidence: ExitEvidence,
  { status, cpuSeconds }: Completion,
): Promise<Verdict | number> {
  const { start, slot, running, stepOutput, lossOf } = evidence;
  if (stepOutput) {
    const { stepStatus, complaints } = stepOutput;
    const { outOfMemory, cutOff } = batchSystem().readComplaints(complaints);
    const wasKilled = outOfMemory || cutOff;
    const isLost = stepStatus === undefined ? wasKilled || status === 0 : wasKilled && stepStatus !== 0;
    return isLost ? { failure: lossOf(complaints) } : stepStatus || status;
  }
  if (status === 0 || !(start.job || start.queued)) return status;
  const lost = (words: string, wasAtLimit = false): Verdict => ({
    exitCode: status,
    cpuSeconds,
    failure: lossOf(words, wasAtLimit),
  });
  if (status === 137 || status === 143) {
    // Slurm may reach the task before its runner, or under cgroups kill the task alone and say why when its step ends.
    const words = await complaintsOf(slot, !slot.isShared);
    const wasAtLimit = status === 137 && start.memory !== undefined && running.peakMemory >= 0.9 * start.memory;
    if (wasAtLimit) return lost(words, true);
    const { outOfMemory, cutOff, cancelled } = batchSystem().readComplaints(words);
    if (outOfMemory || cutOff || cancelled) return lost(words);
  } else if (!slot.isShared) {
    // A program whose worker was killed for memory exits with a status of its own.
    const words = await complaintsOf(slot, true);
    if (batchSystem().readComplaints(words).outOfMemory) return lost(words);
  }
  return status;
}

/** Slurm says why it ended a step once the step is over. */
async function complaintsOf({ runner, isShared }: Slot, mayEnd: boolean): Promise<string> {
  if (mayEnd && !isShared) await runner.close();
  else await Promise.race([runner.exited, new Promise((resolve) => setTimeout(resolve, mayEnd ? 8000 : 1000).unref())]);
  return runner.stderr;
}

/** Why an attempt was ended from outside. `wasAtLimit`: it was killed with nearly all its memory used, whatever was said. */
export function causeOfLoss(
  attempt: Attempt,
  runner: Runner,
  running: Running | undefined,
  { words, wasAtLimit }: { words: string; wasAtLimit: boolean },
  mayBeExcused: boolean,
): Failure {
  const { grant, timeout, groupGrant, isDelayed } = attempt;
  const excused = mayBeExcused ? 'lost' : 'launch';
  const { outOfMemory, timeLimit, lines } = batchSystem().readComplaints(words);
  if (outOfMemory || wasAtLimit) {
    if (running && !usedTooMuch(running, runner.cutOff))
      return { cause: excused, message: 'another task in its step ran out of memory' };
    return outOfMemoryAt(grant.memory);
  }
  // An allocation's time limit is not the task's, but that of a job made for it is.
  if (runner.channel.isQueued && timeLimit) {
    // An adopted group may have spent its time waiting for a driver.
    if (groupGrant && (isDelayed || !running || runner.channel.isAdopted))
      return { cause: excused, message: "its group's job ran out of time before it had had its share" };
    return {
      cause: 'timeout',
      message: `its job ran out of time${timeout ? `, with a timeout of ${formatDuration(timeout)}` : ''}`,
    };
  }
  const said = lines.slice(0, 3).join('; ');
  if (runner.channel.wasRefused) return { cause: 'launch', message: said };
  return { cause: excused, message: `it was cut off from outside${said ? `: ${said}` : ''}` };
}

function outOfMemoryAt(limit: number | undefined): Failure {
  return { cause: 'memory', message: `ran out of memory${limit ? ` at ${formatSize(limit)}` : ''}` };
}

/** What an operator's command has written of its own failure, if anything. The file is removed. */
export function takeFailure(path: string | undefined): Failure | undefined {
  const text = path && ifPresent(path, () => readFileSync(path, 'utf8'));
  if (!path || text === undefined) return undefined;
  rmSync(path, { force: true });
  try {
    return JSON.parse(text) as Failure;
  } catch {
    // The command was killed as it wrote, and its exit status must do.
    return undefined;
  }
}

/** Of tasks killed together, those that were seen above their share or, if none was, the one that came nearest. */
function usedTooMuch(running: Running, cutOff: readonly Running[]): boolean {
  const share = ({ peakMemory, memory }: Running): number => peakMemory / (memory || 2 ** 30);
  return share(running) >= Math.min(1, Math.max(...cutOff.map(share)));
}

// An attempt's shells add lines to its note: `line HEIGHTS STATUS LINE CALLERS...`, `waiting NAMES`, `killed NAMES`
// and `unsynced ERROR`.

const UNSET = /: line (\d+): \$?(\w+)(?:\[.*\])?: unbound variable$/;
const MOST_COMMAND = 200;

/** Adds to a failure the line at which the script failed, or the processes that it left. */
export async function explainFailure(
  { resolver, recipe, history }: Workflow,
  { stage }: Instance,
  start: StartRecord,
  judgement: Judgement,
): Promise<Judgement> {
  const { verdict } = judgement;
  const { failure, exitCode = 0 } = verdict;
  if (!failure) return judgement;
  const note = takeNote(attemptFiles(history.stateDir, start.id).note);
  const said = (kind: string): string[] =>
    note.flatMap((line) => (line.startsWith(kind) ? line.slice(kind.length) : []));
  const amended = (change: { message?: string; line?: FailedLine }, code = verdict.exitCode): Judgement => ({
    verdict: { ...verdict, exitCode: code, failure: { ...failure, ...change } },
  });
  const [waiting, killed] = [said('waiting ')[0], said('killed ')[0]];
  if (failure.cause === 'timeout' && waiting)
    return amended({ message: `${failure.message}, waiting for ${waiting}, which the script had left running` });
  if (failure.cause !== 'exit') return judgement;
  const [unsynced] = said('unsynced ');
  if (unsynced) return amended({ message: `what it wrote did not reach the file server: ${unsynced}` }, 0);
  if (killed) {
    const message =
      `${killed} was still running ${PATIENCE_SECONDS.wait} s after the script ended, and was killed. ` +
      'Wait for it in the script or, if it may be killed, add "background: kill" to the task';
    return amended({ message }, 0);
  }

  const task = resolver.taskOf(stage);
  const items = [...task.setup, ...task.script];
  const reports = said('line ').map((text) => text.trim().split(/ +/));
  const heights = reports[0]?.[0]?.split(',').map(Number);
  const tail = await tailOf(logRangeOf({ recipe }, start), 5);
  const fromBash = (pattern: RegExp): RegExpExecArray | null =>
    pattern.exec(tail.findLast((text) => text.includes(`${instanceName(start)}: `) && pattern.test(text)) ?? '');
  const unset = recipe.settings.strictShell && fromBash(UNSET);
  if (unset) {
    const [, number, name] = unset;
    const message =
      `${failure.message}: $${name} is not set, and a campaign's script runs under "set -u". ` +
      `Write \${${name}-} if it may be unset, or begin the script with "set +u"`;
    const line = heights ? lineAt(items, heights, Number(number)) : linesWith(items, RegExp(`\\$\\{?${name}\\b`))[0];
    return amended({ message, line });
  }
  // The outermost caller is the line of the recipe, where a function or a sourced file has failed.
  const numbers = reports.filter(([, status]) => status === String(exitCode)).map((report) => Number(report.at(-1)));
  // Bash forgets the callers of a function that fails in a `source` or an `eval`, but its complaint has the line.
  const number = numbers.find((found) => found > 0) ?? Number(fromBash(UNWOUND)?.[1]);
  const failed = heights && number ? lineAt(items, heights, number) : undefined;
  return amended({ line: (task.failFast && failed) || exitLine(task, exitCode, failed) });
}

/** Bash does not tell on which line `exit` was called, so one is named only if no other could have been. */
function exitLine({ script }: Task, status: number, failed: FailedLine | undefined): FailedLine | undefined {
  const exits = linesWith(script, RegExp(`^[^#]*\\bexit +${status}\\b`));
  const later = exits.filter(({ file, line }) => file !== failed?.file || line >= failed.line);
  const isAlone = linesWith(script, /\bexit +["$]/).length === 0;
  if (later.length === 0) return failed;
  return later.length === 1 && isAlone ? later[0] : undefined;
}

function linesWith(items: readonly Text[], pattern: RegExp): FailedLine[] {
  return items.flatMap((item) =>
    item.source.split('\n').flatMap((text, index) => (pattern.test(text) ? lineOf(item, index) : [])),
  );
}

/** `heights` are the items' numbers of lines once rendered, and `number` counts those from 1. */
function lineAt(items: readonly Text[], heights: readonly number[], number: number): FailedLine | undefined {
  let index = number - 1;
  for (const [at, item] of items.entries()) {
    const height = heights[at] ?? 0;
    if (index < height) return lineOf(item, sourceIndex(item, height, index));
    index -= height;
  }
  return undefined;
}

/** Expressions may add or remove lines, so the count is from whichever end has none before the line. */
function sourceIndex(item: Text, height: number, index: number): number {
  // A template loses its last newline.
  const source = item.source.replace(/\n$/, '').split('\n');
  const first = source.findIndex((text) => /\$\{\{|\{%/.test(text));
  if (first < 0 || source.length === height || index <= first) return index;
  const fromEnd = source.length - (height - index);
  return fromEnd >= source.findLastIndex((text) => /\}\}|%\}/.test(text)) ? fromEnd : Math.max(0, first);
}

/** The whole command that a line belongs to, as it was written. */
function lineOf(item: Text, index: number): FailedLine {
  const source = item.source.split('\n');
  const goesOn = (at: number): boolean => /(\\|\||&&)\s*$/.test(source[at] ?? '');
  let [first, last] = [index, index];
  while (goesOn(first - 1)) first--;
  while (goesOn(last)) last++;
  const before = source.slice(0, first).reduce((length, text) => length + text.length + 1, 0);
  const { file, line } = item.locate(before + Math.max(0, source[first]?.search(/\S/) ?? 0));
  const parts = source.slice(first, last + 1).map((text) => text.replace(/\\$/, '').trim());
  const command = parts.join(' ');
  return { file, line, command: looksSecret('', command) ? HIDDEN : command.slice(0, MOST_COMMAND) };
}

/** A note that cannot be read only leaves the failure without its details. */
function takeNote(path: string): string[] {
  try {
    refreshSync(path);
    const text = readFileSync(path, 'utf8');
    rmSync(path);
    return text.split('\n');
  } catch {
    return [];
  }
}
