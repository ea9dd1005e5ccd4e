import { commandLine, quote } from '../common/shell.ts';
import { backgroundSettings, SHELL_LIBRARY, sharedFileSettings, withoutComments } from './background.ts';
import rank from './rank.sh';
import { lines, shell } from './shell.ts';
import type { Background, Command, Launch, RankEnd } from './types.ts';

/** sflow's names for what Slurm tells each rank. */
export const RANK_VARIABLES = {
  SFLOW_BACKEND_STEP_ID: 'SLURM_STEP_ID',
  SFLOW_TASK_NODE_NAME: 'SLURMD_NODENAME',
  SFLOW_TASK_NODE_INDEX: 'SLURM_NODEID',
  SFLOW_TASK_PROCESS_ID: 'SLURM_PROCID',
  SFLOW_TASK_LOCAL_PROCESS_ID: 'SLURM_LOCALID',
  SFLOW_TASK_NUM_PROCESSES: 'SLURM_NTASKS',
} as const;

/** A plain recipe's processes are only waited for when it has been told to stop. */
const UNWATCHED: Background = { products: [], log: '', note: '/dev/null', patience: 1, isLenient: true };
const RANK_SCRIPT = SHELL_LIBRARY + withoutComments(rank);

/** `command` as a rank of a step: see rank.sh. */
export function rankCommand(
  command: Command,
  launch: Launch,
  token: string,
  cwd: string | undefined,
  slurmPicksGpus = false,
): Command {
  const devices = launch.env.CUDA_VISIBLE_DEVICES;
  const exported = Object.entries(RANK_VARIABLES).map(([ours, slurms]) => `${ours}="$${slurms}"`);
  const text = lines(
    `export ${exported.join(' ')}`,
    // Slurm overwrites it in a job that holds GPUs.
    devices === undefined ? '' : `given=$CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=${quote(devices)}`,
    findGpusById(launch, slurmPicksGpus) || 'find_gpus() { :; }',
    // An interactive shell has to stay in the terminal's foreground.
    launch.terminal ? `find_gpus && cd -- ${quote(cwd ?? '.')} && exec ${commandLine(command.argv)}; exit` : '',
    `_sp_token=${quote(token)} _sp_dir=${quote(cwd ?? '')} _sp_argv=(${commandLine(command.argv)})`,
    `_sp_grace=${launch.grace} _sp_waits=${launch.background ? 1 : ''}`,
    backgroundSettings(launch.background ?? UNWATCHED, quote),
    sharedFileSettings(launch.sharedFiles, quote),
    RANK_SCRIPT,
  );
  const { argv, env } = shell('STEP', text, launch.name, []);
  return { argv, env: { ...command.env, ...env } };
}

/**
 * Defines `find_gpus`, where the nodes' UUIDs are known. A container, or a step with GPUs of its own, counts those that it
 * sees from 0, so the planned numbers could name other cards or none.
 */
function findGpusById({ env, site: { hosts, gpus } }: Launch, slurmPicksGpus: boolean): string {
  const cases = hosts.flatMap(({ name, gpuIds }) => {
    const ids = gpus.map((gpu) => gpuIds?.[Number(gpu)]);
    return ids.includes(undefined) ? [] : `${quote(name)}) planned=${quote(ids.join(' '))} ;;`;
  });
  if (cases.length === 0 || env.CUDA_VISIBLE_DEVICES !== gpus.join(',')) return '';
  const ifUnseen = slurmPicksGpus
    ? 'if [[ $given ]]; then CUDA_VISIBLE_DEVICES=$given; else unset CUDA_VISIBLE_DEVICES; fi; return 0'
    : 'echo "spflow: the GPU $id was planned for this task, and its step on $SLURMD_NODENAME does not see it"; return 97';
  return `find_gpus() {
  local planned seen id before found=
  case $SLURMD_NODENAME in ${cases.join(' ')} *) return 0 ;; esac
  seen=$(nvidia-smi --query-gpu=uuid --format=csv,noheader 2>/dev/null) || return 0
  for id in $planned; do
    [[ $seen == *"$id"* ]] || { ${ifUnseen}; }
    before=(\${seen%%"$id"*}); found+=,\${#before[@]}
  done
  CUDA_VISIBLE_DEVICES=\${found#,}
}`;
}

/** Parts a line of a step's output from the completion record that may end it. A bare rank label leaves no text. */
export function stripCompletion(line: string, token: string): { text: string; completion?: RankEnd; step?: string } {
  const at = line.lastIndexOf(token);
  const step = at < 0 ? undefined : /^ step (\d+)\s*$/.exec(line.slice(at + token.length))?.[1];
  if (step !== undefined) return { text: '', step };
  const record = at < 0 ? null : /^ (\d+) (\d+) (\d+)\s*$/.exec(line.slice(at + token.length));
  if (record === null) return { text: line };
  const completion = { rank: Number(record[1]), ranks: Number(record[2]), status: Number(record[3]) };
  return { text: line.slice(0, at).replace(new RegExp(` *${completion.rank}: $`), ''), completion };
}
