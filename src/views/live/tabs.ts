import { printable } from '../../common/wording.ts';
import { grouped, someOf } from '../../common/words.ts';
import type { StartRecord } from '../../journal/records.ts';
import type { Instance, UnitTask } from '../../plan/graph.ts';
import { isAtOrBelow } from '../../plan/kinds.ts';
import type { Overview } from '../../plan/overview.ts';
import { pickCounts, type ShownState } from '../counts.ts';
import { describeReasons, describeShortfalls, failureOf } from '../failures.ts';
import type { ReasonRow } from '../report/losses.ts';
import { Totals, type UnitRow } from '../report/totals.ts';
import { instanceStateOf, shownStateOf, verdictOf } from '../view.ts';
import { waiverRowOf } from '../waivers.ts';
import { durationSince, roughly } from './figures.ts';
import { findInstance, LogPage, WhyPage } from './log-page.ts';
import { type Listing, ListPage, type Page } from './page.ts';
import { barPainter, factLines, type TaskCounts } from './panel.ts';
import { aligned } from './style.ts';
import { latestFailed } from './tally.ts';
import type { LiveView } from './watcher.ts';

/** The pages that the keys 1 to 5 lead to. */
export function makeTabs(): Page[] {
  return [tasks(), units(), running(), failures(), reasons()];
}

function tasks(): Page {
  return new ListPage<TaskCounts>({
    title: 'Tasks',
    empty: 'No run has recorded its plan yet.',
    hints: ['enter instances'],
    rows: ({ overview, tally }) =>
      overview.graph.declared.map(({ name }) => [name, pickCounts(tally.counts[name] ?? {})]),
    keyOf: ([task]) => task,
    paint: (rows, { tally }, { columns, style }) => rows.map(barPainter(tally, columns, style)),
    foot({ tally, submissions: { shepherds } }, { columns, style }) {
      const queued = shepherds.map(({ job, note }) => printable(`shepherd ${job ?? 'with no id'}: ${note}`));
      return factLines({ ...tally, waits: [...tally.waits, ...queued] }, columns, style);
    },
    open: ([task]) =>
      instanceList({
        title: task,
        empty: 'Its units have not been listed.',
        rows({ overview }) {
          const stage = overview.graph.stageNamed(task);
          return stage ? rowsOf(overview, overview.graph.unitTasksOf(stage)) : [];
        },
      }),
  });
}

function units(): Page {
  const keyOf = ({ kind, unit }: UnitRow): string => `${kind} ${unit}`;
  const detailOf = ({ task, detail }: UnitRow): string => (detail ? `${task}: ${detail}` : task);
  return new ListPage<UnitRow>({
    title: 'Units',
    empty: 'There are no units.',
    hints: ['enter instances'],
    rows: (view) => new Totals(view).unitRows(),
    keyOf,
    textOf: (row) => `${keyOf(row)} ${detailOf(row)}`,
    stateOf: ({ state }) => state,
    paint: (rows, _, { columns, style }) =>
      aligned(
        rows.map((row) => [
          printable(keyOf(row)),
          style(row.state, row.state),
          `${grouped(row.done)}/${grouped(row.total)}`,
          printable(detailOf(row)),
        ]),
        columns,
      ),
    open: (row) =>
      instanceList({
        title: keyOf(row),
        empty: 'The campaign no longer has this unit.',
        // With the work on the units that it lists, which is often what it waits for.
        rows({ overview }) {
          const { graph } = overview;
          const kind = graph.kindNamed(row.kind);
          const unit = kind?.units.find(row.unit);
          if (!kind || unit === undefined) return [];
          const unitTasks = graph.stages
            .filter(({ of }) => isAtOrBelow(of, kind))
            .flatMap((stage) => graph.related(kind, unit, stage.of).map((one) => graph.unitTask(stage, one)));
          return rowsOf(overview, unitTasks);
        },
      }),
  });
}

/** Those that have run longest come first. */
function running(): Page {
  return instanceList({
    title: 'Running',
    empty: 'Nothing is running.',
    stateOf: undefined,
    rows: (view) =>
      [...view.history.state.open.values()].flatMap((start) => {
        const instance = findInstance(view, start);
        const isRunning = instance && instanceStateOf(view.overview, instance) === 'running';
        return isRunning ? { instance, state: 'running' as const } : [];
      }),
  });
}

function failures(): Page {
  return instanceList({
    title: 'Failures',
    empty: 'Nothing has failed.',
    stateOf: undefined,
    rows: ({ overview }) => latestFailed(overview).map((instance) => ({ instance, state: 'failed' })),
  });
}

function reasons(): Page {
  const keyOf = ({ task, reason }: ReasonRow): string => `${task} ${reason}`;
  return new ListPage<ReasonRow>({
    title: 'Reasons',
    empty: 'No failure or warning has given a reason.',
    hints: ['enter instances'],
    rows: (view) => new Totals(view).losses.reasonRows(),
    keyOf,
    paint: (rows, _, { columns, style }) =>
      aligned(
        rows.map((row) => [
          printable(row.task),
          (['failed', 'warned'] as const)
            .flatMap((state) => (row[state] > 0 ? style(state, `${grouped(row[state])} ${state}`) : []))
            .join(', '),
          row.reason + style('faint', row.parts.length > 0 ? `  (in ${someOf(row.parts)})` : ''),
        ]),
        columns,
      ),
    open: ({ task, reason, units: ids }) =>
      instanceList({
        title: reason,
        empty: 'None of these is failed or warned any more.',
        rows({ overview }) {
          const { graph } = overview;
          const kind = graph.stageNamed(task)?.kind ?? '';
          const unitTasks = (kind ? ids : ['']).flatMap((unit) => graph.find({ task, kind, unit }) ?? []);
          return rowsOf(overview, unitTasks).filter(({ state }) => state === 'failed' || state === 'warned');
        },
      }),
  });
}

interface InstanceRow {
  readonly instance: Instance;
  readonly state: ShownState;
}

function rowsOf(overview: Overview, unitTasks: readonly UnitTask[]): InstanceRow[] {
  return unitTasks.flatMap((unitTask) =>
    overview.statesOf(unitTask).map((state, replica) => {
      const instance = overview.graph.instance(unitTask, replica);
      return { instance, state: shownStateOf(overview, instance, state) };
    }),
  );
}

/** Instances, each with its state and a few words on it. */
function instanceList(source: Pick<Listing<InstanceRow>, 'title' | 'empty' | 'rows' | 'stateOf'>): Page {
  // A search would read each failure's verdict again with every key.
  const details = new WeakMap<InstanceRow, string>();
  return new ListPage<InstanceRow>({
    stateOf: ({ state }) => state,
    ...source,
    hints: ['enter why', 'l log'],
    keyOf: ({ instance }) => instance.name,
    textOf(row, view) {
      if (row.state === 'done' || row.state === 'pending') return row.instance.name;
      if (!details.has(row)) details.set(row, detailOf(row, view, Date.now()));
      return `${row.instance.name} ${details.get(row)}`;
    },
    paint: (rows, view, { columns, style, now }) =>
      aligned(
        rows.map((row) => [printable(row.instance.name), style(row.state, row.state), detailOf(row, view, now)]),
        columns,
      ),
    open: ({ instance }) => new WhyPage(instance.key),
    log: ({ instance }) => new LogPage(instance.key),
  });
}

function detailOf({ instance, state }: InstanceRow, view: LiveView, now: number): string {
  const { overview, history, tally } = view;
  const open = (): StartRecord | undefined => history.state.open.get(instance.name);
  switch (state) {
    case 'pending':
      return view.driver && open() ? 'waits in the queue' : '';
    case 'blocked':
      return printable(`by ${overview.graph.nameOf(overview.causeOf(instance.unitTask)!)}`);
    case 'running': {
      const { at, host, attempt } = open()!;
      const usual = tally.pace?.timings.get(instance.stage)?.seconds;
      const time = `for ${durationSince(at, now)}${usual === undefined ? '' : ` (mean ${roughly(usual)})`}`;
      return printable(`${time}${host && ` on ${host}`}${attempt > 1 ? `, attempt ${attempt}` : ''}`);
    }
    case 'failed': {
      const verdict = verdictOf(view, instance, 'endAt');
      return [failureOf(view, instance, verdict).message, ...describeReasons(verdict ?? {}, 3)].join('; ');
    }
    case 'warned': {
      const verdict = verdictOf(view, instance, 'successAt') ?? {};
      const waiver = waiverRowOf(view, instance);
      return [
        ...describeShortfalls(verdict),
        ...(waiver ? [`waived: ${waiver.reason}`] : describeReasons(verdict, 3)),
      ].join('; ');
    }
    case 'done': {
      if (overview.isSkipped(instance.unitTask)) return 'skipped';
      const seconds = instance.cell('seconds');
      return seconds > 0 ? `in ${roughly(seconds)}` : '';
    }
  }
}
