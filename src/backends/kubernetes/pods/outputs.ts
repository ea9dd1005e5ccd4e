import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  appendFileSync,
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
} from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { text } from 'node:stream/consumers';
import { hasEntry, isWithin, stampOf, textIfPresent } from '../../../common/files.ts';
import { formatSize } from '../../../common/quantities.ts';
import { someOf } from '../../../common/words.ts';
import type { Fields } from '../../../recipe/kubernetes/values.ts';
import { type Kubectl, KubectlError } from '../client/kubectl.ts';
import type { Mount } from './storage.ts';
import type { PodTask } from './task.ts';

export const OUTPUTS_CONTAINER = 'outputs';
/** In the task's folder, until the driver has told the user: what was not copied back. */
const LEFT_IN_PODS = '.spflow-left';
const GATE = '/spflow-gate';
const TOO_LARGE = '.spflow-too-large';
const IRREGULAR = '.spflow-irregular';
/** In the task's folder: what its pods, of any attempt, have put outside it. */
const RECEIPTS = '.spflow-copied';

// Under $1, the files of up to $2 bytes as tar archives end to end, with lists of the others. Then the gate opens.
// $3 is the highest status that tar may give.
const PACK = `if cd -- "$1" 2>/dev/null; then
  find . -type f ! -size +"$2"c -exec sh -c 'tar -cf - "$@"; [ $? -le '"$3"' ]' tar {} + || exit
  find . -type f -size +"$2"c >${GATE}/${TOO_LARGE}
  find . ! -type f ! -type d >${GATE}/${IRREGULAR}
fi
cd ${GATE} && : >>${TOO_LARGE} >>${IRREGULAR} && tar -cf - ${TOO_LARGE} ${IRREGULAR} && : >open`;
// A pod that is deleted before its files are copied keeps them for as long as its grace period allows.
const STAND_BY = `trap 'until [ -e ${GATE}/open ]; do sleep 0.3; late=1; done; [ ! "$late" ] || sleep 0.2; exit 0' TERM
while :; do sleep 86400 & wait; done`;

/** A second container keeps the run folder within reach after the task's own has ended, however that ended. */
export function outputsContainer(runFolder: Mount): { container: Fields; volume: Fields } {
  const gate = { name: 'spflow-gate', mountPath: GATE };
  return {
    volume: { name: gate.name, emptyDir: {} },
    container: {
      name: OUTPUTS_CONTAINER,
      command: ['bash', '-c', STAND_BY],
      volumeMounts: [runFolder, gate],
    },
  };
}

interface Collection {
  readonly pod: string;
  readonly mostBytes: number;
  /** On a claim the rest of the run folder belongs to other tasks. */
  readonly ownFolderOnly: boolean;
  /** Its files may then grow meanwhile. GNU tar gives 1 for that, but busybox gives 1 for any error. */
  readonly isRunning: boolean;
}

/** Copies a pod's files into the run folder here. Gives what should be said of those that were left. */
export async function collectOutputs(kubectl: Kubectl, task: PodTask, collection: Collection): Promise<string[]> {
  const { SFLOW_WORKFLOW_OUTPUT_DIR: runDir = '', SFLOW_TASK_OUTPUT_DIR: taskDir = '' } = task.env;
  const top = collection.ownFolderOnly ? taskDir : runDir;
  const draft = mkdtempSync(join(taskDir, '.spflow-copy-'));
  try {
    await unpack(kubectl, collection, top, draft, task.backend.collectSeconds);
    const tooLarge = takeList(join(draft, TOO_LARGE));
    const irregular = takeList(join(draft, IRREGULAR));
    const artifacts = new Set(Object.values(task.artifacts).map(({ path }) => path));
    const log = join(taskDir, `${basename(taskDir)}.log`);
    const receipts = join(taskDir, RECEIPTS);
    const ours = new Set(textIfPresent(receipts)?.split('\n'));
    const receiptOf = (path: string): string => JSON.stringify([relative(top, path), stampOf(lstatSync(path))]);
    // The pod began with an empty folder, so what it wrote outside its own cannot take another task's place.
    const mayReplace = (path: string): boolean =>
      isWithin(path, taskDir) ? path !== log && !lstatSync(path).isDirectory() : ours.has(receiptOf(path));
    const kept: string[] = [];
    for (const file of filesUnder(draft)) {
      const target = join(top, relative(draft, file));
      if (artifacts.has(target)) continue;
      if (hasEntry(target) && !mayReplace(target)) {
        kept.push(relative(top, target));
      } else {
        mkdirSync(dirname(target), { recursive: true });
        renameSync(file, target);
        if (!isWithin(target, taskDir)) appendFileSync(receipts, `${receiptOf(target)}\n`);
      }
    }
    const losses = [
      tooLarge.length > 0 && `not copied back, being over ${formatSize(collection.mostBytes)}: ${someOf(tooLarge)}`,
      irregular.length > 0 && `not copied back, being links or special files: ${someOf(irregular)}`,
    ].filter((note) => note !== false);
    for (const note of losses) appendFileSync(join(taskDir, LEFT_IN_PODS), `${note}\n`);
    return kept.length > 0
      ? [...losses, `not copied back, as the run folder has them already: ${someOf(kept)}`]
      : losses;
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

function takeList(file: string): string[] {
  const paths = readFileSync(file, 'utf8').match(/(?<=^\.\/).+/gm) ?? [];
  rmSync(file);
  return paths;
}

async function unpack(
  kubectl: Kubectl,
  { pod, mostBytes, isRunning }: Collection,
  top: string,
  into: string,
  seconds: number,
): Promise<void> {
  const pack = ['bash', '-c', PACK, 'pack', top, String(mostBytes), isRunning ? '1' : '0'];
  const exec = ['exec', pod, '-c', OUTPUTS_CONTAINER, '--', ...pack];
  const { child, failure } = kubectl.start(exec, AbortSignal.timeout(Math.ceil(seconds * 1000)));
  const tar = spawn('tar', ['-xif', '-', '--no-same-owner', '--no-same-permissions', '-C', into], {
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  child.stdout.pipe(tar.stdin.on('error', () => child.stdout.resume()));
  const [error, complaint, [status]] = await Promise.all([failure, text(tar.stderr), once(tar, 'close')]);
  if (error || status !== 0) throw error ?? new KubectlError(complaint.trim());
}

/** Regular files only. No link is followed. */
function filesUnder(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? filesUnder(path) : entry.isFile() ? [path] : [];
  });
}

/** Nobody reads the log of a task that succeeded, so the run itself says which files went with its pods. */
export function takeLosses(taskDir: string): string[] {
  const file = join(taskDir, LEFT_IN_PODS);
  const notes = textIfPresent(file);
  if (notes === undefined) return [];
  rmSync(file);
  return [...new Set(notes.trim().split('\n'))];
}
