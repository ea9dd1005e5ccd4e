import type { UnitTask } from '../../plan/graph.ts';
import type { Overview } from '../../plan/overview.ts';
import { describeReasons, describeShortfalls, failureOf } from '../failures.ts';
import { type Instance, verdictOf } from '../view.ts';
import { waiverRowOf } from '../waivers.ts';
import { printable } from '../../common/wording.ts';
import { durationSince, roughly } from './figures.ts';
import { aligned } from './ink.ts';
import { type Listing, ListPage, type ListPosition } from './list.ts';
import { LogPage } from './log-page.ts';
import type { Page } from './page.ts';
import type { Scene } from './watcher.ts';
import { WhyPage } from './why-page.ts';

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
