import { UserError } from '../../common/errors.ts';
import { secretEnvironment } from '../../recipe/concealed.ts';
import { Unanswered, whenUnanswered } from '../unanswered.ts';
import { call, Refused } from './client.ts';
import { findJob } from './tracker.ts';
import { NO_ANSWER, UNREACHABLE } from './words.ts';

const JOB_ID = /^(?:Submitted batch job )?(\d+)(?:;\S+)?$/;

/** What sbatch said to one submission. It has no `jobId` unless that was all it said. */
interface Reply {
  readonly jobId?: string;
  readonly words: string;
  /** Whether a job that the queue does not list was refused, and cannot turn up later. */
  readonly isRefusal: boolean;
}

/** Calls sbatch once, with a script as a path at the end of `args` or as `input`. */
export async function send(
  what: string,
  args: readonly string[],
  input?: string,
  env: NodeJS.ProcessEnv = {},
): Promise<Reply> {
  // The scratch folder of a job that we are in is not the new job's.
  const reply = await call('sbatch', ['--parsable', ...args], { input, env: { ...env, SLURM_TMPDIR: undefined } });
  if (reply.code === 'ENOENT')
    throw new UserError(
      `sbatch is not on the PATH, so ${what} was not submitted. Run this on a login node of the cluster.`,
    );
  const words = [reply.stdout, reply.stderr].filter(Boolean).join('\n');
  const jobId = reply.failed ? undefined : JOB_ID.exec(reply.stdout.trim())?.[1];
  return { jobId, words, isRefusal: reply.failed && reply.exitCode !== undefined && !NO_ANSWER.test(words) };
}

/**
 * Sends a script once, and gives its job's id. `args` hold `--comment=<token>`, by which the queue knows the job.
 * Throws `Unanswered` when Slurm may have taken it.
 */
export async function submit(what: string, args: readonly string[], token: string, input?: string): Promise<string> {
  const { jobId, words, isRefusal } = await send(what, args, input, secretEnvironment());
  if (jobId !== undefined) return jobId;

  // A banner may hold numbers of its own, and a failure may be only that of the reply.
  const unknown = (why: string): never => {
    const advice = `Before submitting it again, look for the comment ${token} in: squeue --me -t all -o '%i %k'`;
    throw new Unanswered(`Whether Slurm took ${what} is unknown. ${advice}\n${why}`.trim());
  };
  const job = await findJob({ token }).catch(whenUnanswered((why) => unknown(`${words}\n${why}`.trim())));
  if (job) return job.id;
  if (!isRefusal) unknown(words);
  throw new Refused(`Slurm refused ${what}`, words);
}

/** What Slurm made of a request that was sent only to be judged. */
export interface Trial {
  readonly is: 'accepted' | 'refused' | 'unknown';
  readonly words: string;
}

/** Slurm judges the account, the QOS and the size, and queues nothing. */
export async function trySbatch(options: readonly string[]): Promise<Trial> {
  const reply = await call('sbatch', ['--test-only', ...options, '--wrap=true']);
  const words = reply.stderr.replace(/^sbatch: /gm, '');
  if (!reply.failed) return { is: 'accepted', words };
  return { is: reply.exitCode === undefined || UNREACHABLE.test(words) ? 'unknown' : 'refused', words };
}
