import { getOrCreate } from '../../common/collections.ts';
import { MEGABYTE } from '../../common/quantities.ts';
import type { History } from '../../journal/history.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Stage } from '../../plan/stages.ts';
import { enoughCpus, enoughMemory, enoughSeconds, HEADROOM } from '../../schedule/fit.ts';

/** What a task asked for, the most that one of its finished instances used, and what it might ask for instead. */
export interface RequestRow {
  readonly task: string;
  readonly instances: number;
  /** Those that ran long enough for their memory to be sampled. */
  readonly sampled: number;
  readonly cpus_asked: number | null;
  readonly cpus_used: number | null;
  readonly cpus_suggested: number | null;
  readonly memory_asked: number | null;
  readonly memory_used: number | null;
  readonly memory_suggested: number | null;
  readonly seconds_asked: number | null;
  readonly seconds_used: number;
  readonly seconds_suggested: number | null;
}

/** `startAt` is that of the latest success. */
const NO_USAGE = { instances: 0, sampled: 0, cpus: 0, memory: 0, seconds: 0, startAt: 0 };
type Usage = typeof NO_USAGE;

/** A request is lowered only by a quarter or more, and raised only when nearly all of it was used. */
const WORTH = { lowering: 0.75, raising: 0.8 };

export class Requests {
  private readonly usages = new Map<Stage, Usage>();

  countSuccess({ stage, unit, rows }: Instance): void {
    const [seconds, memory] = [rows.seconds.get(unit), rows.peakMemory.get(unit)];
    // A service's verdict only covers the time until it was ready.
    if (seconds === 0 || stage.service) return;
    const usage = getOrCreate(this.usages, stage, () => ({ ...NO_USAGE }));
    usage.instances++;
    usage.seconds = Math.max(usage.seconds, seconds);
    usage.startAt = Math.max(usage.startAt, rows.successStartAt.get(unit));
    if (memory === 0) return;
    usage.sampled++;
    usage.memory = Math.max(usage.memory, memory);
    usage.cpus = Math.max(usage.cpus, rows.cpuSeconds.get(unit) / seconds);
  }

  /** What failed instances would have needed is not known, so nothing that one ran out of is lowered. */
  rows(history: History, stages: readonly Stage[], failures: readonly { task: string; cause: string }[]): RequestRow[] {
    return stages.flatMap((stage) => {
      const usage = this.usages.get(stage);
      const causes = new Set(failures.filter(({ task }) => task === stage.name).map(({ cause }) => cause));
      return usage ? [rowOf(stage.name, usage, history.recordAt<StartRecord>(usage.startAt), causes)] : [];
    });
  }
}

function rowOf(task: string, used: Usage, asked: StartRecord | undefined, causes: ReadonlySet<string>): RequestRow {
  const isSampled = used.sampled > 0;
  const better = (now: number | undefined, most: number, suggestion: number, cause: string): number | null => {
    const isLower = (!now || suggestion <= now * WORTH.lowering) && !causes.has(cause);
    return isSampled && (isLower || (now && most > now * WORTH.raising)) ? suggestion : null;
  };
  const cpus = asked?.cpus ? better(asked.cpus, 0, enoughCpus(used.cpus), 'timeout') : null;
  // A request that is written down has no free retry to fall back on, and fewer CPUs make a task slower.
  const memory = enoughMemory(used.memory, HEADROOM.few);
  const seconds = enoughSeconds(used.seconds, cpus ? HEADROOM.few : HEADROOM.many);
  return {
    task,
    instances: used.instances,
    sampled: used.sampled,
    cpus_asked: asked?.cpus || null,
    cpus_used: isSampled ? Math.round(used.cpus * 100) / 100 : null,
    cpus_suggested: cpus,
    memory_asked: asked?.memory || null,
    memory_used: used.memory || null,
    memory_suggested: better(asked?.memory, used.memory, memory, 'memory'),
    seconds_asked: asked?.timeout ?? null,
    seconds_used: used.seconds,
    seconds_suggested: better(asked?.timeout, used.seconds, seconds, 'timeout'),
  };
}

/** YAML to pass with `-f` after the recipe. Nothing if there is nothing to suggest. */
export function requestsFragment(rows: readonly RequestRow[]): string[] {
  const tasks = rows.flatMap(({ task, cpus_suggested: cpus, memory_suggested: memory, seconds_suggested: seconds }) => {
    const resources = [cpus && `cpus: ${cpus}`, memory && `memory: ${memory / MEGABYTE}M`].filter(Boolean);
    const settings = [
      ...(resources.length > 0 ? [`      resources: { ${resources.join(', ')} }`] : []),
      ...(seconds ? [`      timeout: ${seconds / 60}m`] : []),
    ];
    return settings.length > 0 ? [`    - name: ${JSON.stringify(task)}`, ...settings] : [];
  });
  return tasks.length > 0 ? ['workflow:', '  tasks:', ...tasks] : [];
}
