import { sum } from '../../common/collections.ts';
import type { Rows } from '../../journal/ledger.ts';
import type { EndRecord, StartRecord } from '../../journal/records.ts';
import type { Stage } from '../../plan/stages.ts';
import type { View } from '../view.ts';

/** The pace is that of the later half of the run's records, kept between these sizes: some 100 to 6,000 instances. */
const LEAST_WINDOW_BYTES = 64 << 10;
const MOST_WINDOW_BYTES = 4 << 20;
const LEAST_SECONDS = 2;
/** The CPUs of shorter attempts overstate what gets done, as they lie idle in between. */
const SETTLED_SECONDS = 5;

export interface TimeLeft {
  readonly seconds: number;
  /** Some of the work has never been timed, is overdue, or is not yet listed. */
  readonly atLeast: boolean;
}

/** What the successes of a task took, in this run or an earlier one. */
interface Timing {
  readonly seconds: number;
  readonly coreSeconds: number;
  readonly longest: number;
}

interface Work {
  readonly running: StartRecord[];
  readonly toStart: number;
}

interface Window {
  readonly since: number;
  readonly successes: number;
  readonly coreSeconds: number;
}

/** How fast a live run goes. It is worked out from the journal, so a watcher knows it from the moment it attaches. */
export class Pace {
  readonly timings: ReadonlyMap<Stage, Timing | undefined>;
  private readonly work: ReadonlyMap<Stage, Work>;
  private readonly knowsWork: boolean;
  private readonly window: Window | undefined;

  /** `toStart` counts the instances that this run has yet to start; it is absent if that is not known. */
  constructor(
    view: View,
    toStart: ((stage: Stage) => number) | undefined,
    private readonly mayGrow: boolean,
  ) {
    const { graph } = view.overview;
    this.knowsWork = toStart !== undefined;
    this.timings = new Map(graph.stages.map((stage) => [stage, timingOf(stage)]));
    this.work = new Map(graph.stages.map((stage) => [stage, { running: [], toStart: toStart?.(stage) ?? 0 }]));
    const queued = new Set([...graph.state.allocations.values()].map(({ holds, note }) => note && holds));
    for (const [name, start] of graph.state.open) {
      const stage = graph.stageNamed(start.task);
      if (stage && !queued.has(name)) this.work.get(stage)?.running.push(start);
    }
    this.window = windowOf(view);
  }

  /** Successes a second. It sinks while nothing finishes. */
  rate(now: number): number | undefined {
    if (!this.window) return undefined;
    const seconds = (now - this.window.since) / 1000;
    return seconds < LEAST_SECONDS ? undefined : this.window.successes / seconds;
  }

  timeLeft(now: number): TimeLeft | undefined {
    const running = [...this.work.values()].flatMap((work) => work.running);
    if (!this.knowsWork || running.length === 0) return undefined;
    const cores = this.coresAt(now, running);
    const likely = cores > 0 ? this.secondsOn(cores, now) : 0;
    const atLeast = this.mayGrow || [...this.work].some(([stage, work]) => this.isInDoubt(stage, work, likely, now));
    // A bound must not rest on the CPUs staying as idle as they have been.
    const seconds = atLeast ? this.secondsOn(Math.max(cores, sum(running.map(cpusOf))), now) : likely;
    return seconds < 1 ? undefined : { seconds, atLeast };
  }

  /** It has work that was never timed, or an attempt so overdue that it may decide when the run ends. */
  private isInDoubt(stage: Stage, { running, toStart }: Work, likely: number, now: number): boolean {
    const timing = this.timings.get(stage);
    if (!timing) return toStart + running.length > 0;
    const overdue = Math.max(2 * timing.longest + SETTLED_SECONDS, likely / 4);
    return running.some(({ at }) => (now - at) / 1000 > overdue);
  }

  /** The timed work that is left over the cores, or the longest chain of tasks if that takes longer. */
  private secondsOn(cores: number, now: number): number {
    let allWork = 0;
    let longest = 0;
    const chains = new Map<Stage, number>();
    for (const [stage, { running, toStart }] of [...this.work].reverse()) {
      const { seconds = 0, coreSeconds = 0, longest: slowest = 0 } = this.timings.get(stage) ?? {};
      let own = toStart > 0 ? seconds : 0;
      let work = toStart * coreSeconds;
      for (const start of running) {
        const elapsed = Math.max(0, now - start.at) / 1000;
        // One that has passed the mean is taken to be among the slow ones.
        const left = Math.max(0, (elapsed < seconds ? seconds : slowest) - elapsed);
        own = Math.max(own, left);
        work += left * cpusOf(start);
      }
      const after = stage.dependents.reduce((most, { from }) => Math.max(most, chains.get(from) ?? 0), 0);
      chains.set(stage, own + after);
      allWork += work;
      longest = Math.max(longest, Math.max(own, work / cores) + after);
    }
    return Math.max(longest, allWork / cores);
  }

  /** The cores that have been kept busy lately, or those that are now, if more. */
  private coresAt(now: number, running: readonly StartRecord[]): number {
    let settled = 0;
    for (const [stage, { running: starts }] of this.work) {
      const usual = this.timings.get(stage)?.seconds ?? 0;
      settled += sum(starts.filter(({ at }) => Math.max(usual, (now - at) / 1000) > SETTLED_SECONDS).map(cpusOf));
    }
    if (!this.window || this.rate(now) === undefined) return settled;
    const { since, coreSeconds } = this.window;
    const underWay = sum(running.map((start) => ((now - Math.max(start.at, since)) / 1000) * cpusOf(start)));
    return Math.max(settled, (coreSeconds + underWay) / ((now - since) / 1000));
  }
}

/** As the ledger counts core-seconds. */
function cpusOf({ cpus }: StartRecord): number {
  return cpus || 1;
}

function forEachSuccess({ ledger, of }: Stage, visit: (rows: Rows, unit: number) => void): void {
  for (const rows of ledger.rows.values()) {
    for (let unit = 0; unit < of.units.ids.length; unit++) if (rows.successAt.get(unit) > 0) visit(rows, unit);
  }
}

function timingOf(stage: Stage): Timing | undefined {
  let [count, seconds, coreSeconds, longest] = [0, 0, 0, 0];
  forEachSuccess(stage, (rows, unit) => {
    // What was adopted has no start, and was not timed.
    if (rows.successStartAt.get(unit) === 0) return;
    count++;
    seconds += rows.seconds.get(unit);
    coreSeconds += rows.coreSeconds.get(unit);
    longest = Math.max(longest, rows.seconds.get(unit));
  });
  return count > 0 ? { seconds: seconds / count, coreSeconds: coreSeconds / count, longest } : undefined;
}

/** The state holds offsets and no times, but offsets are in the order of time, so one record dates the window. */
function windowOf({ history, overview: { graph } }: View): Window | undefined {
  const runAt = graph.state.run?.offset ?? 0;
  let lastAt = runAt;
  for (const stage of graph.stages)
    forEachSuccess(stage, (rows, unit) => (lastAt = Math.max(lastAt, rows.successAt.get(unit))));
  const bytes = Math.min(Math.max((lastAt - runAt) / 2, LEAST_WINDOW_BYTES), MOST_WINDOW_BYTES);
  const from = Math.max(runAt, lastAt - bytes);
  let [firstAt, successes, coreSeconds] = [lastAt, 0, 0];
  for (const stage of graph.stages) {
    forEachSuccess(stage, (rows, unit) => {
      const [startAt, endAt] = [rows.successStartAt.get(unit), rows.successAt.get(unit)];
      if (endAt <= from) return;
      successes++;
      firstAt = Math.min(firstAt, startAt > from ? startAt : endAt);
      coreSeconds += rows.coreSeconds.get(unit) * Math.min(1, (endAt - from) / (endAt - startAt));
    });
  }
  const first = successes > 0 ? history.recordAt<StartRecord | EndRecord>(firstAt) : undefined;
  return first && { since: first.at, successes, coreSeconds };
}
