import { BLAMELESS, instanceName } from '../../journal/records.ts';
import { type Skimmed, skimJournal } from '../../journal/skim.ts';
import type { Stage } from '../../plan/stages.ts';
import type { View } from '../view.ts';
import { DiskUse, Lanes, type Run, TimeAxis } from './bins.ts';
import type { TimelineData } from './types.ts';

type Of<T extends Skimmed['t']> = Extract<Skimmed, { t: T }>;

interface Open {
  readonly start: Of<'start'>;
  readonly stage: Stage;
  readonly run: Run;
}

/** The timeline of the instances named in `chosen`, or of all, and the whole campaign's disk. */
export function timelineOf(view: View, isLive: boolean, chosen: ReadonlySet<string> | undefined): TimelineData {
  const { graph } = view.overview;
  const replay = new Replay(chosen);
  skimJournal(view.history.stateDir, (record) => {
    if (!('task' in record)) return replay.takeOwn(record);
    const stage = graph.stageNamed(record.task);
    if (stage?.kind === record.kind) replay.take(record, stage);
  });
  return replay.past(graph.stages, isLive);
}

class Replay {
  private readonly runs: Run[] = [];
  private readonly open = new Map<string, Open>();
  private readonly lanes = new Lanes();
  private readonly disk = new DiskUse();
  private budget: number | undefined;

  constructor(private readonly chosen: ReadonlySet<string> | undefined) {}

  takeOwn(record: Of<'plan' | 'run' | 'finish'>): void {
    const run = this.runs.at(-1);
    if (record.t === 'plan') this.budget = record.outline.diskBudget;
    else if (record.t === 'run')
      this.runs.push({ index: this.runs.length, from: record.at, to: record.at, ending: 'died', isIdle: true });
    else if (run) Object.assign(run, { to: Math.max(run.to, record.at), ending: record.exitCode });
  }

  take(record: Of<'start' | 'end' | 'reclaim' | 'lost'>, stage: Stage): void {
    if (record.t === 'start' && record.takesOver) return;
    const run = this.runs.at(-1);
    this.disk.take(record, stage, run?.index ?? 0);
    if (!run || record.t === 'lost') return;
    if (record.t === 'reclaim') {
      this.extend(run, record.at);
      return;
    }
    const name = instanceName(record);
    const open = this.open.get(name);
    if (record.t === 'start') {
      if (open) this.abandon(name, open);
      this.extend(run, record.at);
      this.open.set(name, { start: record, stage, run });
    } else if (open) {
      this.end(name, open, record, run);
    } else if (record.failure) {
      // It could not be launched.
      this.extend(run, record.at);
      if (this.isChosen(name)) this.lanes.add(stage, run, record.at, record.at, true);
    }
  }

  past(stages: readonly Stage[], isLive: boolean): TimelineData {
    const last = this.runs.at(-1);
    if (isLive && last?.ending === 'died')
      Object.assign(last, { to: Math.max(last.to, Date.now()), ending: 'running' });
    for (const [name, open] of this.open) this.abandon(name, open);
    const axis = new TimeAxis(this.runs);
    const { runs, earlier, bins } = axis;
    return { runs, earlier, bins, lanes: this.lanes.binned(stages, axis), disk: this.disk.binned(stages, axis) };
  }

  /** A verdict may be recorded weeks late, by the driver after one that died, so the attempt's own time counts first. */
  private end(name: string, open: Open, { at, seconds, failure }: Of<'end'>, current: Run): void {
    const { start, stage } = open;
    // A service's success only says that it is ready.
    if (stage.service && !failure) return;
    this.open.delete(name);
    const isBlameless = BLAMELESS.has(failure?.cause);
    const length = seconds === undefined || stage.service ? Number.POSITIVE_INFINITY : seconds * 1000;
    // A batch job's start is its submission.
    const [run, from, to] = start.queued
      ? [current, Math.max(start.at, at - length), at]
      : [open.run, start.at, Math.min(at, start.at + length)];
    if (!isBlameless) this.extend(run, to);
    if (this.isChosen(name)) this.lanes.add(stage, run, from, to, failure !== undefined && !isBlameless);
  }

  /** It lasted as long as its run. Of a batch job it is not even known that it began. */
  private abandon(name: string, { start, stage, run }: Open): void {
    if (!start.queued && this.isChosen(name)) this.lanes.add(stage, run, start.at, Number.POSITIVE_INFINITY, false);
  }

  private extend(run: Run, to: number): void {
    if (run.ending !== 'died') return;
    run.to = Math.max(run.to, to);
    run.isIdle = false;
    if (run === this.runs.at(-1)) run.budget = this.budget;
  }

  private isChosen(name: string): boolean {
    return this.chosen?.has(name) ?? true;
  }
}
