import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { ExitCode, UserError } from '../../common/errors.ts';
import { textIfPresent } from '../../common/files.ts';
import { remark } from '../../common/print.ts';
import { commandLine } from '../../common/shell.ts';
import { counted, someOf } from '../../common/words.ts';
import { readRecord, writeRecord } from '../records.ts';
import { isActive } from '../server/launch-records.ts';
import { loadTarget } from '../targets.ts';
import { launchText, reconcile } from './reconcile.ts';
import { Unobservable } from './ssh.ts';
import { pull } from './sync.ts';

/** Where a plain recipe's run folders lie in the target's folder. */
export const OUTPUT_DIR = 'sflow_output';
const LOGS = ['*/', '*.log', 'result.json', 'results.json'].map((pattern) => `--include=${pattern}`);

/** What `--ssh` leaves on this machine of one launch. */
interface Receipt {
  readonly target: string;
  readonly name: string;
  readonly nonce: string;
  /** The run folder's name. A campaign has none. */
  readonly folder?: string;
}

export const writeReceipt: (path: string, receipt: Receipt) => void = writeRecord;

function readReceipt(path: string): Receipt {
  const isJson = textIfPresent(path)?.startsWith('{');
  const found = isJson ? readRecord<Partial<Receipt>>(path) : undefined;
  if ([found?.target, found?.name, found?.nonce].every((value) => typeof value === 'string')) return found as Receipt;
  throw new UserError(`${path} is not a receipt of spflow. "spflow run --ssh" writes one, and prints its path.`);
}

interface Following {
  readonly interval: number;
  readonly once?: boolean;
  tell(line: string): void;
}

/** Follows that very launch until it has ended, through any outage of the connection. */
export async function followReceipt(path: string, { interval, once, tell }: Following): Promise<ExitCode> {
  const { target, name, nonce } = readReceipt(path);
  for (let said = '', looks = 0; ; await pause(Math.min(interval * 1000, 500 * 2 ** looks++))) {
    const status = await reconcile(loadTarget(target)).then(
      (launches) => launches.find((launch) => launch.nonce === nonce),
      (error: unknown) => {
        if (!(error instanceof Unobservable) || once) throw error;
        return { nonce, state: 'unknown' as const, note: error.message };
      },
    );
    if (!status) throw new UserError(`${target} has no record of the launch in ${path}.`, ExitCode.unknown);
    const line = launchText({ target, name, nonce, state: status.state, note: status.note });
    if (line !== said) tell(line);
    said = line;
    if (status.state === 'unknown' && once) return ExitCode.unknown;
    if (once || !isActive(status))
      return status.state === 'done' || isActive(status) ? ExitCode.done : ExitCode.taskFailed;
  }
}

interface Fetching {
  readonly all?: boolean;
  readonly outputDir?: string;
  /** A campaign is then no error. */
  readonly isOptional?: boolean;
}

/** Brings the run folder's logs and results, or all of it, beside the receipt. */
export async function fetchOutput(
  path: string,
  { all, outputDir = dirname(path), isOptional }: Fetching,
): Promise<void> {
  const receipt = readReceipt(path);
  if (receipt.folder === undefined) {
    const advice = `A campaign has no run folder. Name what to copy: ${commandLine(['spflow', 'pull', '--target', receipt.target, 'PATH'])}`;
    if (isOptional) return remark(advice);
    throw new UserError(advice);
  }
  const target = loadTarget(receipt.target);
  const from = { ...target, dir: `${target.dir}/${OUTPUT_DIR}` };
  const filters = all ? [] : [...LOGS, '--exclude=*', '--prune-empty-dirs'];
  const { pulled, replaced } = await pull(from, [receipt.folder], outputDir, filters);
  remark(`Fetched ${counted(pulled.length, 'file')} into ${join(outputDir, receipt.folder)}.`);
  if (replaced.length > 0) remark(`The files that it replaced are kept: ${someOf(replaced)}`);
}
