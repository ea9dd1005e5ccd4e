import type { Census } from '../../plan/census.ts';
import type { Node } from '../../plan/graph.ts';
import { describeReasons, describeShortfalls, failureOf } from '../failures.ts';
import { type Instance, verdictOf } from '../view.ts';
import { waiverRowOf } from '../waivers.ts';
import { printable } from '../wording.ts';
import { durationSince, roughly } from './figures.ts';
import { aligned } from './ink.ts';
import { type Listing, ListPage, type Standing } from './list.ts';
import { LogPage } from './log-page.ts';
import type { Page } from './page.ts';
import type { Scene } from './watcher.ts';
import { WhyPage } from './why-page.ts';

export interface InstanceRow extends Instance {
  readonly state: Standing;
}

export function rowsOf(census: Census, nodes: readonly Node[]): InstanceRow[] {
  const rows: InstanceRow[] = [];
  for (const node of nodes) {
    for (const [replica, state] of census.statesOf(node).entries())
      rows.push({ node, replica, state: state === 'done' && census.isWarned(node, replica) ? 'warned' : state });
  }
  return rows;
}

/** Instances, each with its state and a few words on it. */
export function instanceList(source: Pick<Listing<InstanceRow>, 'title' | 'empty' | 'rows' | 'stateOf'>): Page {
  const nameOf = ({ node, replica }: Instance, { census }: Scene): string => census.graph.nameOf(node, replica);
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
    open: ({ node, replica }, { census }) => new WhyPage(census.graph.keyOf(node, replica)),
    log: ({ node, replica }, { census }) => new LogPage(census.graph.keyOf(node, replica)),
  });
}

function detailOf(row: InstanceRow, scene: Scene, now: number): string {
  const { census, tally } = scene;
  const { graph } = census;
  const stage = graph.stageOf(row.node);
  const open = (): ReturnType<typeof graph.state.open.get> => graph.state.open.get(graph.nameOf(row.node, row.replica));
  switch (row.state) {
    case 'pending':
      return scene.driver && open() ? 'waits in the queue' : '';
    case 'blocked':
      return printable(`by ${graph.nameOf(census.causeOf(row.node)!)}`);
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
      const seconds = stage.rows(row.replica).seconds.get(graph.unitOf(row.node));
      return seconds > 0 ? `in ${roughly(seconds)}` : '';
    }
  }
}
