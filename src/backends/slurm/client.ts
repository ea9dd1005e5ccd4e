import { ExitCode, UserError } from '../../common/errors.ts';
import { retry } from '../../common/retry.ts';

// Slurm's programs read their options from these, so an enclosing job or a shell profile would change our commands.
// Most SALLOC_* and SBATCH_* stay: they are how a user or a site sets a default account, and our own flags override them.
const INHERITED =
  /^(SLURMD?_|SRUN_|SQUEUE_|SINFO_|SCANCEL_|SCONTROL_|(SALLOC|SBATCH)_CLUSTERS$|SBATCH_(ARRAY_INX|WAIT|ERROR)$)/;
// These say how to reach the cluster, or where the job's scratch space is.
const KEPT = new Set(['SLURM_CONF', 'SLURM_CONF_SERVER', 'SLURM_JWT', 'SLURM_TMPDIR']);

export function slurmEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => KEPT.has(name) || !INHERITED.test(name)));
}

/** Slurm did not answer, or not in a way that proves anything. */
export class SlurmUnanswered extends UserError {
  constructor(message: string) {
    super(message, ExitCode.unknown);
  }
}

/** The note on a request whose reply was lost. `status` knows it by its first word. */
export const UNKNOWN_NOTE = 'unknown: Slurm has not said whether it took the job, and will be asked until it does';
/** After these a request may or may not have arrived. */
export const NO_ANSWER = /timed out|Zero Bytes|Connection reset|Communication connection failure/i;
/**
 * Refusals that say "not now": the queue is full, or the controller is away. The words "job submit limit" are not among
 * them, since they come with every refusal by an account's policy, such as of a job that is too long.
 */
export const TRY_LATER =
  /(Max|Grp)SubmitJob|temporarily un(available|able)|Unable to contact slurm controller|standby mode/i;

/** Each program gets its own process group, so that Ctrl-C reaches only the driver, which then cleans up in order. */
export const PROCESS_OPTIONS = { extendEnv: false, detached: true, stdin: 'ignore', reject: false } as const;

/** The output of one of Slurm's short commands. Times in it are seconds since the epoch. */
export async function ask(program: string, ...args: string[]): Promise<string> {
  const { execa } = await import('execa');
  const env = { ...slurmEnvironment(), SLURM_TIME_FORMAT: '%s' };
  const result = await execa(program, args, { ...PROCESS_OPTIONS, env, timeout: 120_000 });
  if (result.failed) throw new SlurmUnanswered(result.stderr || result.shortMessage || `${program} failed`);
  return result.stdout;
}

/** For a `catch` that turns Slurm's silence into a value, and lets every other error through. */
export function whenUnanswered<T>(fallback: (why: string) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof SlurmUnanswered) return fallback(error.message);
    throw error;
  };
}

/** Asks until Slurm answers, ever less often. `onSilence` is told each time, and may throw to give up. */
export async function insist<T>(
  question: () => Promise<T>,
  onSilence: (error: SlurmUnanswered) => void,
  signal?: AbortSignal,
): Promise<T> {
  let silence: SlurmUnanswered | undefined;
  const onFailure = (error: unknown): void => {
    if (!(error instanceof SlurmUnanswered) || signal?.aborted) throw error;
    silence = error;
    onSilence(error);
  };
  return retry(question, { firstMs: 1000, mostMs: 15_000, signal, onFailure }).catch((error: unknown) => {
    throw silence && error === signal?.reason ? silence : error;
  });
}

export async function expandHosts(nodeList: string): Promise<string[]> {
  const names = nodeList.includes('[') ? await ask('scontrol', 'show', 'hostnames', nodeList) : nodeList;
  return names.split(/[,\n]/).filter(Boolean);
}
