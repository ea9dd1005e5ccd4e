import { writeFileSync } from 'node:fs';
import { quote } from '../../common/shell.ts';
import { lines } from '../../operators/shell.ts';
import type { Background, Launch } from '../../operators/types.ts';
import { aroundSecrets } from '../../recipe/concealed.ts';
import type { OperatorSettings, Task } from '../../recipe/types.ts';
import { recordPathOf } from '../../runner/runner.ts';

/** How long processes that write no product may outlast a script's exit 0. */
export const PATIENCE_SECONDS = { wait: 30, kill: 1 } as const;
/** A longer script goes through a file, since Linux limits a program's environment and Slurm a job's script. */
const MOST_CARRIED_BYTES = 256 * 1024;
const FOREVER_SECONDS = 10 ** 9;

/** The files of one attempt, beside its runner's record. */
export interface AttemptFiles {
  /** Where its shells tell how it ended: see `attempt/explain.ts`. */
  readonly note: string;
  readonly script: string;
}

export function attemptFiles(stateDir: string, attemptId: string): AttemptFiles {
  const stem = recordPathOf(stateDir, attemptId);
  return { note: `${stem}.note`, script: `${stem}.script` };
}

export function backgroundOf(
  task: Task,
  { products, log, note }: Pick<Background, 'products' | 'log' | 'note'>,
): Background {
  const isLenient = task.background === 'kill';
  // A service may well be what its script leaves running.
  const patience = task.readiness.length > 0 && !isLenient ? FOREVER_SECONDS : PATIENCE_SECONDS[task.background];
  return { products, log, note, patience, isLenient };
}

interface Rendered {
  readonly setup: readonly string[];
  readonly script: readonly string[];
  /** A command to run between the two, in the script's container. */
  readonly activation?: string;
  readonly warnSignal?: string;
}

/** The texts that an operator runs. What is added shares their first lines, so line numbers hold. */
export function shellTexts(
  rendered: Rendered,
  operator: OperatorSettings['type'],
  strictShell: boolean,
  files: AttemptFiles | undefined,
): Pick<Launch, 'setup' | 'script' | 'scriptFile'> {
  const [setup, body] = [rendered.setup.join('\n'), rendered.script.join('\n')];
  const heights = (texts: readonly string[]): number[] => texts.map((text) => text.split('\n').length);
  const none = (texts: readonly string[]): number[] => texts.map(() => 0);
  const isApart = operator === 'python' || operator === 'apptainer';
  const setupHeights = setup ? heights(rendered.setup) : none(rendered.setup);
  const traps = (before: readonly number[]): string =>
    files ? failureTraps([...before, ...heights(rendered.script)], files.note) : '';
  const { activation = '' } = rendered;
  // With its EXIT trap the shell seems to handle every signal, and would die of one that is meant for its program.
  const outlasting = rendered.warnSignal?.includes('USR') ? `trap : ${rendered.warnSignal}; ` : '';
  const opening = `${outlasting}${activation && `${activation}; `}${isApart || !setup ? traps(none(rendered.setup)) : ''}${strictShell ? 'set -u; ' : ''}`;
  const texts = {
    setup: lines(setup && traps(setupHeights) + setup, operator === 'python' ? activation : ''),
    script: operator === 'python' ? body : opening + body,
  };
  if (!files || operator.startsWith('k8s') || Buffer.byteLength(body) <= MOST_CARRIED_BYTES) return texts;
  // A secret may lie in no file.
  if (aroundSecrets(body).length > 1) return texts;
  writeFileSync(files.script, texts.script, { mode: 0o600 });
  return { ...texts, scriptFile: files.script };
}

/**
 * Notes the status and line of a failure, with the heights of the items that make up the shell's text. ERR writes under
 * `set -e` because the script may have replaced the EXIT trap. No text of the script is written, as it may be secret.
 */
function failureTraps(heights: readonly number[], note: string): string {
  const write = (lines: string): string => `echo "line ${heights.join(',')} ${lines}" >>"$_sp_note"`;
  const onError = `{ _sp_failed="$? $LINENO \${BASH_LINENO[*]-}" _sp_pipe="\${PIPESTATUS[*]}"; [[ $- != *e* ]] || ((BASH_SUBSHELL)) || { ${write('$_sp_failed')}; echo "pipe $_sp_pipe" >>"$_sp_note"; } || :; } 2>/dev/null`;
  const onExit = `{ _sp_status=$?; ((!_sp_status)) || ${write('$_sp_status - ${BASH_LINENO[*]-}')} || :; ((!_sp_status)) || ${write('${_sp_failed-}')} || :; } 2>/dev/null`;
  return `_sp_note=${quote(note)}; trap '${onError}' ERR; trap '${onExit}' EXIT; `;
}
