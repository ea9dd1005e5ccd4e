import { appendFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { getOrCreate, range } from '../common/collections.ts';
import { writeWhole } from '../common/files.ts';
import { formatDuration } from '../common/quantities.ts';
import { looksSecret } from '../common/secrets.ts';
import { commandLine } from '../common/shell.ts';
import { orNothing } from '../common/system-errors.ts';
import { indented, isoTime, labelled, localTime, oneLine, paragraphs, titled } from '../common/wording.ts';
import { instanceName } from '../journal/records.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Resolver } from '../plan/resolver.ts';
import type { RunEvent } from '../run/hooks.ts';

interface Entry {
  state: 'INITIATED' | 'RUNNING' | 'READY' | 'COMPLETED' | 'FAILED' | 'CANCELLED';
  readonly log: string;
  readonly upstream: string;
  from?: number;
  to?: number;
  place?: string;
  failure?: string;
}

const BAR_WIDTH = 40;
const KEPT_TRACES = 20;

/**
 * Keeps the logs of a plain recipe's run folder, under sflow's names: sflow.log, the summary and the commands. A write
 * may fail in silence: they only retell the journal, which reports a full disk itself.
 */
export class RunFolder {
  private readonly began = Date.now();
  private readonly entries = new Map<string, Entry>();
  private readonly timeline: string[] = [];
  private readonly traces = new Map<string, string[]>();
  private timer: NodeJS.Timeout | undefined;

  /** `isDone` says which instances an earlier run has finished. */
  constructor(
    private readonly resolver: Resolver,
    isDone: (unitTask: UnitTask, replica: number) => boolean,
  ) {
    const { graph } = resolver;
    for (const stage of graph.declared) {
      const unitTask = graph.unitTask(stage, 0);
      const upstream = stage.dependencies.map(({ task }) => task).join(', ');
      for (const replica of range(resolver.widthOf(unitTask))) {
        const log = resolver.logOf(graph.instance(unitTask, replica));
        mkdirSync(resolver.dirOf(graph.instance(unitTask, replica)), { recursive: true });
        appendFileSync(log, '');
        this.entries.set(graph.nameOf(unitTask, replica), {
          state: isDone(unitTask, replica) ? 'COMPLETED' : 'INITIATED',
          log,
          upstream,
        });
      }
    }
    this.note(`Workflow ${resolver.recipe.name} started from ${resolver.recipe.files.join(', ')}`);
  }

  show(event: RunEvent): void {
    if (event.type === 'notice') {
      this.note(event.message);
    } else if (event.type === 'trace') {
      const traces = getOrCreate(this.traces, event.name, () => []);
      if (traces.push(`${stamp()}  ${oneLine(event.message)}`) > KEPT_TRACES) traces.shift();
    } else if (event.type === 'started') {
      const { start, command, hosts, gpus } = event;
      const name = instanceName(start);
      const place = `${hosts.join(',')}${gpus.length > 0 ? `  GPUs ${gpus.join(',')}` : ''}`;
      this.move(
        name,
        { state: 'RUNNING', from: start.at, to: undefined, place },
        `SUBMITTED (attempt ${start.attempt})`,
      );
      const argv = command.argv.map((word) => (looksSecret('', word) ? '(hidden)' : word));
      // Docker and ssh are started by a shell that looks after them.
      const client = ['docker', 'ssh'].find((program) => program === argv[4]);
      const file = `${client ?? (argv[0] === 'srun' ? 'slurm' : 'bash')}_cmds.log`;
      this.append(file, `${stamp()}  ${name}: ${commandLine(client ? argv.slice(4) : argv)}`);
    } else if (event.type === 'request') {
      this.append('slurm_cmds.log', `${stamp()}  ${commandLine(event.argv)}`);
    } else if (event.type === 'ready') {
      this.move(instanceName(event.start), { state: 'READY' }, 'READY');
    } else if (event.type === 'ended') {
      this.ended(event);
    }
  }

  close(status: 'COMPLETED' | 'FAILED' | 'CANCELLED'): void {
    clearTimeout(this.timer);
    for (const entry of this.entries.values())
      if (entry.state === 'INITIATED' && status !== 'COMPLETED') entry.state = 'CANCELLED';
    this.note(`Workflow ${this.resolver.recipe.name} ${status}`);
    this.summarise(status);
  }

  private ended({ name, record }: RunEvent & { type: 'ended' }): void {
    const to = Date.now();
    if (!record) {
      this.move(name, { state: 'READY', to, failure: undefined }, 'STOPPED');
    } else if (!record.failure) {
      this.move(name, { state: 'COMPLETED', to, failure: undefined }, `COMPLETED (exit code ${record.exitCode})`);
    } else {
      const why = oneLine(record.failure.message);
      const state = record.failure.cause === 'interrupted' ? 'CANCELLED' : 'FAILED';
      this.move(name, { state, to, failure: state === 'FAILED' ? why : undefined }, `${state} (${why})`);
    }
  }

  private move(name: string, change: Partial<Entry>, what: string): void {
    Object.assign(this.entries.get(name)!, change);
    this.timeline.push(`${stamp()}  ${name}  ${what}`);
    this.note(`Task ${name} ${what}`);
    this.timer ??= setTimeout(() => this.summarise('RUNNING'), 500 + this.entries.size).unref();
  }

  private summarise(status: string): void {
    this.timer = undefined;
    const { recipe, runDir } = this.resolver;
    const now = Date.now();
    const entries = [...this.entries];
    const width = entries.reduce((widest, [name]) => Math.max(widest, name.length), 0);
    const section = (title: string, lineOf: (entry: Entry) => string | undefined): string[] =>
      titled(
        title,
        entries.flatMap(([name, entry]) => (lineOf(entry) ? `${name.padEnd(width)}  ${lineOf(entry)}` : [])),
      );
    const bar = ({ state, from, to = now }: Entry): string => {
      const column = (at: number): number =>
        Math.min(BAR_WIDTH - 1, Math.floor(((at - this.began) / (now - this.began + 1)) * BAR_WIDTH));
      const drawn = from === undefined ? '' : '#'.repeat(column(to) - column(from) + 1).padStart(column(to) + 1);
      return `|${drawn.padEnd(BAR_WIDTH)}|  ${state}${from === undefined ? '' : `  ${formatDuration((to - from) / 1000)}`}`;
    };
    const states = new Map<string, number>();
    for (const [, { state }] of entries) states.set(state, (states.get(state) ?? 0) + 1);
    const lines = paragraphs(
      labelled({
        'Workflow:': recipe.name,
        'Status:': status,
        'Start:': localTime(isoTime(this.began)),
        'End:': status === 'RUNNING' ? undefined : stamp(),
        'Duration:': formatDuration((now - this.began) / 1000),
        'Output:': runDir,
        'Tasks:': `${entries.length} (${[...states].map(([state, count]) => `${state}=${count}`).join(', ')})`,
        'Runtime:': `spflow on Node ${process.version}, pid ${process.pid}`,
      }),
      section('Tasks', bar),
      ['Timeline', ...indented(this.timeline)],
      section('Nodes and GPUs', ({ place }) => place),
      ...[...this.traces].map(([name, traces]) => [`Probes of ${name}`, ...indented(traces)]),
      section('Dependencies', ({ upstream }) => upstream),
      section('Failures', ({ failure, log }) => failure && `${failure}; see ${log}`),
    );
    orNothing(() => writeWhole(join(runDir, 'sflow_summary.log'), `${lines.join('\n')}\n`));
  }

  private note(message: string): void {
    this.append('sflow.log', `${stamp()} - sflow - INFO - ${message}`);
  }

  private append(file: string, line: string): void {
    orNothing(() => appendFileSync(join(this.resolver.runDir, file), `${line}\n`));
  }
}

function stamp(): string {
  return localTime(isoTime(Date.now()));
}
