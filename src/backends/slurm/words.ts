import type { Complaints, ListedJob } from '../batch-system.ts';

// What Slurm's states, reasons and messages mean.

/** Slurm goes on listing these for some minutes. Any other state, a new one included, may still hold processes. */
export const FINAL_STATES = [
  'BOOT_FAIL',
  'CANCELLED',
  'COMPLETED',
  'DEADLINE',
  'FAILED',
  'NODE_FAIL',
  'OUT_OF_MEMORY',
  'PREEMPTED',
  'REVOKED',
  'TIMEOUT',
];

const PHASES: Readonly<Record<string, ListedJob['phase']>> = {
  PENDING: 'pending',
  RUNNING: 'running',
  COMPLETING: 'ending',
};

export const phaseOfState = (state: string): ListedJob['phase'] =>
  PHASES[state] ?? (FINAL_STATES.includes(state) ? 'ended' : 'other');

export const ENDED_BY: Readonly<Record<string, ListedJob['endedBy']>> = {
  CANCELLED: 'cancel',
  NODE_FAIL: 'lost_node',
  BOOT_FAIL: 'cluster',
  PREEMPTED: 'cluster',
};

/** Slurm queues these requests, although no wait can cure them. See `canNeverStart` for one that may pass. */
export const HOPELESS =
  /^(Partition(NodeLimit|TimeLimit|Config)|BadConstraints|(Account|QOS)NotAllowed|InvalidQOS|DependencyNeverSatisfied|MaxMemPerLimit|QOSMin\w+|(Assoc|QOS)Max\w+Per(Job|Node)\w*)$/;

/** After these a request may or may not have arrived. */
export const NO_ANSWER =
  /timed out|Zero Bytes|Connection reset|Communication connection failure|missing socket|\((send|receive|shutdown) failure\)/i;
/**
 * Refusals that say "not now": the queue is full, or the controller is away. The words "job submit limit" are not among
 * them, since they come with every refusal by an account's policy, such as of a job that is too long.
 */
export const TRY_LATER =
  /(Max|Grp)SubmitJob|temporarily un(available|able)|Unable to contact slurm controller|standby mode|Rate limit exceeded/i;
/** The controller has not judged a request. */
export const UNREACHABLE = RegExp(`Unable to contact|Connection refused|Rate limit exceeded|${NO_ANSWER.source}`, 'i');
export const NO_SUCH_JOB = /Invalid job id specified/;
export const MEMORY_REFUSED = /Memory specification can not be satisfied/;
/** A site may hide its nodes (PrivateData). */
export const HIDDEN = /permission denied/i;

const CUT_OFF =
  /node failure|due to (time limit|preemption)|has expired|already completing or completed|communication connection failure|step limit reached/i;
const CHATTER = /^srun: (Job step aborted|Terminating|forcing)/;

export const isOwnLine = (line: string): boolean => /^( *\d+: )?(srun|slurmstepd)/.test(line);

/** `words` are those of srun and slurmstepd, and may name the state in which the job ended. */
export function readComplaints(words: string): Complaints {
  return {
    outOfMemory: /exceeded memory limit|oom[-_]kill|out[ _]of[ _]memory/i.test(words),
    cutOff: CUT_OFF.test(words),
    cancelled: /CANCELLED AT/.test(words),
    timeLimit: /due to time limit/i.test(words) || /\bTIMEOUT\b/.test(words),
    noMoreSteps: /step limit reached/i.test(words),
    // Slurm takes minutes to give such a node up, in which it would use up the excuses of every task sent to it.
    hostUnreachable: /Task launch for \S+ failed on node/.test(words),
    // Slurm blames memory for any node of the job that it does not count as up.
    hostsNotReady: /Unable to create step for job \d+: Memory required by task is not available/.test(words),
    lines: words.split('\n').filter((line) => line.trim() !== '' && !CHATTER.test(line)),
  };
}
