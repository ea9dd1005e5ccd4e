import { ExitCode, UserError } from '../../common/errors.ts';
import { backoff } from '../../common/retry.ts';
import { checkDescriptors, despiteShortage, isShortage } from '../../common/shortage.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';

// Slurm's programs read their options from these, so an enclosing job or a shell profile would change our commands.
// Most SALLOC_* and SBATCH_* stay: they are how a user or a site sets a default account, and our own flags override them.
const INHERITED =
  /^(SPFLOW_SHEPHERD_|SLURMD?_|SRUN_|SQUEUE_|SINFO_|SCANCEL_|SCONTROL_|(SALLOC|SBATCH)_CLUSTERS$|SBATCH_(ARRAY_INX|WAIT|ERROR)$)/;
// These say how to reach the cluster, or where the job's scratch space is.
const KEPT = new Set(['SLURM_CONF', 'SLURM_CONF_SERVER', 'SLURM_JWT', 'SLURM_TMPDIR']);

/** In the environment of a shepherd's driver: when the shepherd will hand over, in seconds since the epoch, or nothing. */
export const SHEPHERD_VARIABLE = 'SPFLOW_SHEPHERD_UNTIL';

/** Sites ask that scripts poll about once a minute. */
const POLL_MS = 60_000;

/** The waits between questions about jobs that show no change. They grow, unless the backend fixes them. */
export function pollDelays(firstMs: number, pollInterval: number | undefined): () => number {
  return pollInterval === undefined ? backoff(firstMs, POLL_MS) : () => pollInterval * 1000;
}

export function slurmEnvironment(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => KEPT.has(name) || !INHERITED.test(name)));
}

/** Slurm said no, and holds nothing of the request. `words` are its reasons. */
export class Refused extends UserError {
  constructor(
    headline: string,
    readonly words: string,
  ) {
    super(`${headline}:\n${words}`, ExitCode.unplaceable);
  }
}

/** The note on a request whose reply was lost. */
export const UNKNOWN_NOTE = 'unknown: Slurm has not said whether it took the job, and will be asked until it does';

/** Each program gets its own process group, so that Ctrl-C reaches only the driver, which then cleans up in order. */
export const PROCESS_OPTIONS = { extendEnv: false, detached: true, stdin: 'ignore', reject: false } as const;

/** Runs one of Slurm's short commands. If it cannot be started for now, it is started later. */
export async function call(
  program: string,
  args: readonly string[],
  { input, env }: { readonly input?: string; readonly env?: NodeJS.ProcessEnv } = {},
) {
  const { execa } = await import('execa');
  const stdin = input === undefined ? {} : { stdin: 'pipe' as const, input };
  const options = { ...PROCESS_OPTIONS, ...stdin, env: { ...slurmEnvironment(), ...env }, timeout: 120_000 };
  return despiteShortage(async () => {
    checkDescriptors();
    const result = await execa(program, args, options);
    if (isShortage(result)) throw result;
    return result;
  });
}

/** The output of such a command. Times in it are seconds since the epoch. */
export async function ask(program: string, ...args: string[]): Promise<string> {
  const result = await call(program, args, { env: { SLURM_TIME_FORMAT: '%s' } });
  if (result.failed) throw new Unanswered(result.stderr || result.shortMessage || `${program} failed`);
  return result.stdout;
}

/** Gives no output when Slurm does not answer. */
export function tryAsking(program: string, ...args: string[]): Promise<string> {
  return ask(program, ...args).catch(whenUnanswered(() => ''));
}

/** For `catch`: one kind of complaint stands for an answer. */
export function whenSaid<T>(complaint: RegExp, answer: T): (error: unknown) => T {
  return whenUnanswered((why) => {
    if (complaint.test(why)) return answer;
    throw new Unanswered(why);
  });
}

export async function expandHosts(nodeList: string): Promise<string[]> {
  const names = nodeList.includes('[') ? await ask('scontrol', 'show', 'hostnames', nodeList) : nodeList;
  return names.split(/[,\n]/).filter(Boolean);
}
