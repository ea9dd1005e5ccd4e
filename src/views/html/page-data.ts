import { totalOf } from '../counts.ts';
import { reportOf } from '../report.ts';
import { requestsFragment } from '../report-requests.ts';
import type { Status } from '../status.ts';
import type { Instance, View } from '../view.ts';
import { failuresOf } from './failures.ts';
import { kindsOf } from './kinds.ts';
import { pastOf } from './past.ts';
import type { Redact } from './redaction.ts';
import { taskGraphOf } from './task-graph.ts';
import type { PageData } from './types.ts';

const MOST = { failures: 10_000, reasons: 50, parts: 2000, checks: 200 };

export interface PageRequest {
  readonly status: Status;
  readonly selectors: readonly string[];
  readonly selection: readonly Instance[] | undefined;
  /** Lifts the limits. */
  readonly all: boolean;
  readonly redact: Redact;
}

export async function pageDataOf(view: View, request: PageRequest): Promise<PageData> {
  const { status, selectors, selection, all, redact } = request;
  const { graph } = view.overview;
  const most = (what: keyof typeof MOST): number => (all ? Number.POSITIVE_INFINITY : MOST[what]);
  const report = reportOf(view, selection);
  const chosen = selection && new Set(selection.map(({ unitTask, replica }) => graph.nameOf(unitTask, replica)));
  return {
    workflow: report.workflow,
    writtenAt: Date.now(),
    selectors,
    status: { state: status.state, state_dir: status.state_dir, temporary: status.temporary },
    total: totalOf(report.counts),
    tasks: report.tasks,
    kinds: kindsOf(graph, report.units, redact),
    graph: taskGraphOf(graph, report.tasks),
    past: pastOf(view, status.driver !== null, chosen),
    failures: await failuresOf(view, chosen, most('failures'), redact),
    reasons: report.reasons.slice(0, most('reasons')).map((row) => ({ ...row, reason: redact(row.reason) })),
    checks: report.checks
      .filter(({ state }) => state === 'warned')
      .slice(0, most('checks'))
      .map((row) => ({ ...row, values: redact(row.values) })),
    waivers: report.waivers.map((row) => ({ ...row, reason: redact(row.reason), shortfall: redact(row.shortfall) })),
    losses: report.losses,
    parts: report.parts.slice(0, most('parts')).map(({ units: _, ...row }) => row),
    requests: report.requests,
    betterRequests: requestsFragment(report.requests).join('\n'),
  };
}
