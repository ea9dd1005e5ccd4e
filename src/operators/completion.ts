import { commandLine, quote } from '../common/shell.ts';
import { lines, shell } from './shell.ts';
import type { Command, Launch, RankEnd } from './types.ts';

/** sflow's names for what Slurm tells each rank. */
export const RANK_VARIABLES = {
  SFLOW_BACKEND_STEP_ID: 'SLURM_STEP_ID',
  SFLOW_TASK_NODE_NAME: 'SLURMD_NODENAME',
  SFLOW_TASK_NODE_INDEX: 'SLURM_NODEID',
  SFLOW_TASK_PROCESS_ID: 'SLURM_PROCID',
  SFLOW_TASK_LOCAL_PROCESS_ID: 'SLURM_LOCALID',
  SFLOW_TASK_NUM_PROCESSES: 'SLURM_NTASKS',
} as const;

/**
 * What each rank of a step runs: `command` as a child, so that it cannot skip the record by `exit` or `exec`, and then
 * the record. The record has stderr to itself, because Slurm cuts a busy stream anywhere, even inside the token.
 */
export function rankCommand(
  command: Command,
  launch: Launch,
  token: string,
  cwd: string | undefined,
  slurmPicksGpus = false,
): Command {
  const devices = launch.env.CUDA_VISIBLE_DEVICES;
  const exported = Object.entries(RANK_VARIABLES).map(([ours, slurms]) => `${ours}="$${slurms}"`);
  // Where the folder is missing, srun only warns and runs in /tmp.
  const enter = cwd === undefined ? '' : `cd -- ${quote(cwd)} && `;
  const finding = findGpusById(launch, slurmPicksGpus);
  const text = lines(
    `export ${exported.join(' ')}`,
    // Slurm overwrites it in a job that holds GPUs.
    devices === undefined ? '' : `given=$CUDA_VISIBLE_DEVICES; export CUDA_VISIBLE_DEVICES=${quote(devices)}`,
    finding,
    // Slurm signals the script too. One that exits 0 when it is told to stop has still not finished its work.
    "stopped=0; trap 'stopped=143' TERM; trap 'stopped=130' INT; trap : USR1 USR2",
    // Only by its id can a step be told to stop gently: srun answers TERM with KILL.
    `((SLURM_PROCID)) || printf '%s step %s\\n' ${quote(token)} "$SLURM_STEP_ID" >&2`,
    `{ ${finding && 'find_gpus && '}${enter}${commandLine(command.argv)}; } 2>&1`,
    'status=$?; ((status)) || status=$stopped',
    `printf '%s %d %d %d\\n' ${quote(token)} "$SLURM_PROCID" "$SLURM_NTASKS" "$status" >&2`,
    'exit "$status"',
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
