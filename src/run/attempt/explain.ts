import { readFileSync, rmSync } from 'node:fs';
import { refreshSync } from '../../common/file-cache.ts';
import { looksSecret } from '../../common/secrets.ts';
import { shortened } from '../../common/words.ts';
import { type FailedLine, instanceName, type StartRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import { tailOf, UNWOUND } from '../../probes/reasons.ts';
import { HIDDEN } from '../../recipe/concealed.ts';
import type { Task, Text } from '../../recipe/types.ts';
import { attemptFiles, PATIENCE_SECONDS } from '../launch/script.ts';
import { type Judgement, logRangeOf } from './judge.ts';

// An attempt's shells add lines to its note: `line HEIGHTS STATUS LINE CALLERS...`, `pipe STATUSES...`,
// `waiting NAMES`, `killed NAMES` and `unsynced ERROR`.

const UNSET = /: line (\d+): \$?(\w+)(?:\[.*\])?: unbound variable$/;
const FOLDER_EXISTS = /^mkdir: .*: File exists$/;
const MKDIR_ADVICE = `: a folder is there already. spflow makes those that products go into, so use "mkdir -p"`;
const MOST_COMMAND = 1000;
const SIGPIPE_STATUS = 141;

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
  const advice = task.products.length > 0 && tail.some((text) => FOLDER_EXISTS.test(text)) ? MKDIR_ADVICE : '';
  // The outermost caller is the line of the recipe, where a function or a sourced file has failed.
  const numbers = reports.filter(([, status]) => status === String(exitCode)).map((report) => Number(report.at(-1)));
  // Bash forgets the callers of a function that fails in a `source` or an `eval`, but its complaint has the line.
  const number = numbers.find((found) => found > 0) ?? Number(fromBash(UNWOUND)?.[1]);
  const failed = heights && number ? lineAt(items, heights, number) : undefined;
  const line = (task.failFast && failed) || exitLine(task, exitCode, failed);
  return amended({ message: failure.message + placeInPipe(said('pipe '), exitCode) + advice, line });
}

/** A program that dies of SIGPIPE has only lost its reader, which is to blame if that has failed too. */
function placeInPipe([noted = '']: readonly string[], exitCode: number): string {
  const statuses = noted.split(' ').map(Number);
  if (statuses.length < 2 || statuses.findLast((status) => status !== 0) !== exitCode) return '';
  const first = statuses.findIndex((status) => status !== 0 && status !== SIGPIPE_STATUS);
  const last = statuses.lastIndexOf(exitCode);
  const from = (at: number): string => ` from command ${at + 1} of ${statuses.length} in the pipe`;
  return first < 0 || first === last ? from(last) : `, after exit code ${statuses[first]}${from(first)}`;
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
  return { file, line, command: looksSecret('', command) ? HIDDEN : shortened(command, MOST_COMMAND) };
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
