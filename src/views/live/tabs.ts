import { grouped, someOf } from '../../common/words.ts';
import { isAtOrBelow } from '../../plan/stages.ts';
import type { ReasonRow } from '../losses.ts';
import { reportOf, type UnitRow } from '../report.ts';
import { printable } from '../../common/wording.ts';
import { aligned } from './ink.ts';
import { instanceList, rowsOf } from './instance-list.ts';
import { ListPage } from './list.ts';
import { findInstance } from './log-page.ts';
import type { Page } from './page.ts';
import { barPainter, factLines } from './panel.ts';
import { latestFailed } from './tally.ts';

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
