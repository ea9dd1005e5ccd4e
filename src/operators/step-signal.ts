/**
 * Has each rank give its script TERM and its grace. Slurm may deliver a step's signal twice, and to every process, so
 * this is one that programs ignore.
 */
export const RANK_STOP_SIGNAL = 'SIGURG';

export function stepSignalCommand(jobId: string, step: string, signal: NodeJS.Signals): [string, ...string[]] {
  return ['scancel', `--signal=${signal.slice('SIG'.length)}`, `${jobId}.${step}`];
}
