import { printable } from '../../common/wording.ts';
import { grouped, someOf } from '../../common/words.ts';
import type { UnitTask } from '../../plan/graph.ts';
import type { Overview } from '../../plan/overview.ts';
import { isAtOrBelow } from '../../plan/stages.ts';
import { describeReasons, describeShortfalls, failureOf } from '../failures.ts';
import type { ReasonRow } from '../report/losses.ts';
import { reportOf, type UnitRow } from '../report/report.ts';
import { type Instance, verdictOf } from '../view.ts';
import { waiverRowOf } from '../waivers.ts';
import { durationSince, roughly } from './figures.ts';
import { findInstance, LogPage, WhyPage } from './log-page.ts';
import { type Listing, ListPage, type ListPosition, type Page } from './page.ts';
import { barPainter, factLines } from './panel.ts';
import { aligned } from './style.ts';
import { latestFailed } from './tally.ts';
import type { Scene } from './watcher.ts';

/** The pages that the keys 1 to 5 lead to. */
export function makeTabs(): Page[] {
  return [tasks(), units(), running(), failures(), reasons()];
}

function tasks(): Page {
  return new ListPage<string>({
    title: 'Tasks',
    empty: 'No run has recorded its plan yet.',
    hints: ['enter instances'],
    rows: ({ overview }) => overview.graph.declared.map(({ name }) => name),
    keyOf: (task) => task,
    paint: (rows, { tally }, { columns, ink }) => rows.map(barPainter(tally, columns, ink)),
    foot({ tally, submissions: { shepherds } }, { columns, ink }) {
      const queued = shepherds.map(({ job, note }) => printable(`shepherd ${job ?? 'with no id'}: ${note}`));
      return factLines({ ...tally, waits: [...tally.waits, ...queued] }, columns, ink);
    },
    open: (task) =>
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
    rows: (scene) => reportOf(scene).units,
    keyOf,
    textOf: (row) => `${keyOf(row)} ${detailOf(row)}`,
    stateOf: ({ state }) => state,
    paint: (rows, _, { columns, ink }) =>
      aligned(
        rows.map((row) => [
          printable(keyOf(row)),
          ink(row.state, row.state),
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
    rows: (scene) =>
      [...scene.history.state.open.values()].flatMap((start) => {
        const instance = findInstance(scene, start);
        const isRunning = instance && scene.overview.statesOf(instance.unitTask)[instance.replica] === 'running';
        return isRunning ? { ...instance, state: 'running' as const } : [];
      }),
  });
}

function failures(): Page {
  return instanceList({
    title: 'Failures',
    empty: 'Nothing has failed.',
    stateOf: undefined,
    rows: ({ overview }) => latestFailed(overview).map((instance) => ({ ...instance, state: 'failed' })),
  });
}

function reasons(): Page {
  const keyOf = ({ task, reason }: ReasonRow): string => `${task} ${reason}`;
  return new ListPage<ReasonRow>({
    title: 'Reasons',
    empty: 'No failure or warning has given a reason.',
    hints: ['enter instances'],
    rows: (scene) => reportOf(scene).reasons,
    keyOf,
    paint: (rows, _, { columns, ink }) =>
      aligned(
        rows.map((row) => [
          printable(row.task),
          (['failed', 'warned'] as const)
            .flatMap((state) => (row[state] > 0 ? ink(state, `${grouped(row[state])} ${state}`) : []))
            .join(', '),
          row.reason + ink('faint', row.parts.length > 0 ? `  (in ${someOf(row.parts)})` : ''),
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

export interface InstanceRow extends Instance {
  readonly state: ListPosition;
}

export function rowsOf(overview: Overview, unitTasks: readonly UnitTask[]): InstanceRow[] {
  const rows: InstanceRow[] = [];
  for (const unitTask of unitTasks) {
    for (const [replica, state] of overview.statesOf(unitTask).entries())
      rows.push({
        unitTask,
        replica,
        state: state === 'done' && overview.isWarned(unitTask, replica) ? 'warned' : state,
      });
  }
  return rows;
}

/** Instances, each with its state and a few words on it. */
export function instanceList(source: Pick<Listing<InstanceRow>, 'title' | 'empty' | 'rows' | 'stateOf'>): Page {
  const nameOf = ({ unitTask, replica }: Instance, { overview }: Scene): string =>
    overview.graph.nameOf(unitTask, replica);
  // A search would read each failure's verdict again with every key.
  const details = new WeakMap<InstanceRow, string>();
  return new ListPage<InstanceRow>({
    stateOf: ({ state }) => state,
    ...source,
    hints: ['enter why', 'l log'],
    keyOf: nameOf,
    textOf(row, scene) {
      if (row.state === 'done' || row.state === 'pending') return nameOf(row, scene);
      if (!details.has(row)) details.set(row, detailOf(row, scene, Date.now()));
      return `${nameOf(row, scene)} ${details.get(row)}`;
    },
    paint: (rows, scene, { columns, ink, now }) =>
      aligned(
        rows.map((row) => [printable(nameOf(row, scene)), ink(row.state, row.state), detailOf(row, scene, now)]),
        columns,
      ),
    open: ({ unitTask, replica }, { overview }) => new WhyPage(overview.graph.keyOf(unitTask, replica)),
    log: ({ unitTask, replica }, { overview }) => new LogPage(overview.graph.keyOf(unitTask, replica)),
  });
}

function detailOf(row: InstanceRow, scene: Scene, now: number): string {
  const { overview, tally } = scene;
  const { graph } = overview;
  const stage = graph.stageOf(row.unitTask);
  const open = (): ReturnType<typeof graph.state.open.get> =>
    graph.state.open.get(graph.nameOf(row.unitTask, row.replica));
  switch (row.state) {
    case 'pending':
      return scene.driver && open() ? 'waits in the queue' : '';
    case 'blocked':
      return printable(`by ${graph.nameOf(overview.causeOf(row.unitTask)!)}`);
    case 'running': {
      const { at, host, attempt } = open()!;
      const usual = tally.pace?.timings.get(stage)?.seconds;
      const time = `for ${durationSince(at, now)}${usual === undefined ? '' : ` (mean ${roughly(usual)})`}`;
      return printable(`${time}${host && ` on ${host}`}${attempt > 1 ? `, attempt ${attempt}` : ''}`);
    }
    case 'failed': {
      const verdict = verdictOf(scene, row, 'endAt');
      return [failureOf(scene, row, verdict).message, ...describeReasons(verdict ?? {}, 3)].join('; ');
    }
    case 'warned': {
      const verdict = verdictOf(scene, row, 'successAt') ?? {};
      const waiver = waiverRowOf(scene, row);
      return [
        ...describeShortfalls(verdict),
        ...(waiver ? [`waived: ${waiver.reason}`] : describeReasons(verdict, 3)),
      ].join('; ');
    }
    case 'done': {
      const seconds = stage.rows(row.replica).seconds.get(graph.unitOf(row.unitTask));
      return seconds > 0 ? `in ${roughly(seconds)}` : '';
    }
  }
}
