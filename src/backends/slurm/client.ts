import { ExitCode, UserError } from '../../common/errors.ts';
import { Unanswered } from '../unanswered.ts';

// Slurm's programs read their options from these, so an enclosing job or a shell profile would change our commands.
// Most SALLOC_* and SBATCH_* stay: they are how a user or a site sets a default account, and our own flags override them.
const INHERITED =
  /^(SLURMD?_|SRUN_|SQUEUE_|SINFO_|SCANCEL_|SCONTROL_|(SALLOC|SBATCH)_CLUSTERS$|SBATCH_(ARRAY_INX|WAIT|ERROR)$)/;
// These say how to reach the cluster, or where the job's scratch space is.
const KEPT = new Set(['SLURM_CONF', 'SLURM_CONF_SERVER', 'SLURM_JWT', 'SLURM_TMPDIR']);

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

/** The output of one of Slurm's short commands. Times in it are seconds since the epoch. */
export async function ask(program: string, ...args: string[]): Promise<string> {
  const { execa } = await import('execa');
  const env = { ...slurmEnvironment(), SLURM_TIME_FORMAT: '%s' };
  const result = await execa(program, args, { ...PROCESS_OPTIONS, env, timeout: 120_000 });
  if (result.failed) throw new Unanswered(result.stderr || result.shortMessage || `${program} failed`);
  return result.stdout;
}

export async function expandHosts(nodeList: string): Promise<string[]> {
  const names = nodeList.includes('[') ? await ask('scontrol', 'show', 'hostnames', nodeList) : nodeList;
  return names.split(/[,\n]/).filter(Boolean);
}
