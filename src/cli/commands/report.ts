import { ExitCode, UserError } from '../../common/errors.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import type { CampaignOptions } from '../../run/locate.ts';
import { reportCsv, reportOf, reportText } from '../../views/report/report.ts';
import { requestsFragment } from '../../views/report/requests.ts';
import {
  instancesWithResults,
  type ResultRow,
  resultRowsOf,
  resultsCsv,
  resultsText,
} from '../../views/report/results.ts';
import type { TableName } from '../../views/report/tables.ts';
import { select } from '../../views/view.ts';
import { openView } from '../reading.ts';

interface ReportOptions extends CampaignOptions, JsonOptions {
  readonly format?: 'table' | 'json' | 'csv' | 'requests';
  readonly table?: TableName | 'results';
  readonly all?: boolean;
  readonly html?: string;
  readonly crate?: string;
}

export async function main(selectors: string[], options: ReportOptions): Promise<ExitCode> {
  if (options.crate !== undefined) {
    await (await import('../report-crate.ts')).reportCrate(options.crate, selectors, options);
    return ExitCode.done;
  }
  if (options.html !== undefined) {
    const other = (['format', 'table', 'json', 'query'] as const).find((name) => options[name] !== undefined);
    if (other) throw new UserError(`--html writes a whole page, so it cannot go with --${other}. Give one of them.`);
    await (await import('../report-page.ts')).writePage(options.html, selectors, options);
    return ExitCode.done;
  }
  if (options.target)
    return (await import('../../remote/client/read.ts')).readThere(options.target, 'report', [selectors], options);
  const { format = wantsJson(options) ? 'json' : 'table', table, all = false } = options;
  if (wantsJson(options) && format !== 'json')
    throw new UserError(`--json and --query cannot go with --format ${format}.`);
  const view = await openView(options);
  const selection = selectors.length > 0 ? await select(view, selectors) : undefined;
  if (table === 'results') {
    if (format === 'requests') throw new UserError('--table results cannot go with --format requests.');
    const byTask = instancesWithResults(view, selection);
    const rows = (): ResultRow[] => resultRowsOf(view, [...byTask.values()].flat());
    if (format === 'json') await printJson(rows(), options.query);
    else print(format === 'csv' ? resultsCsv(rows()) : resultsText(view, byTask, all));
    return ExitCode.done;
  }
  const report = reportOf(view, selection);
  if (format === 'json') await printJson(table ? report[table] : report, options.query);
  else if (format === 'csv') print(reportCsv(report, table ?? 'tasks'));
  else if (format === 'requests') print(requestsFragment(report.requests).join('\n'));
  else print(reportText(report, { table, all }).join('\n'));
  return ExitCode.done;
}
