import { print } from '../common/print.ts';
import type { CampaignOptions } from '../run/locate.ts';
import { documentOf, saverOf } from '../views/html/document.ts';
import { pageDataOf } from '../views/html/page-data.ts';
import { redactorOfRun } from '../views/html/redaction.ts';
import type { PageData } from '../views/html/types.ts';
import { select } from '../views/view.ts';
import { lookUpStatus, openView } from './reading.ts';

interface PageOptions extends CampaignOptions {
  readonly all?: boolean;
  /** Set for a target, which sends back the data. The page's code is always this machine's. */
  readonly dataOnly?: true;
}

/** `report --html`. `file` may be `-`, for stdout. */
export async function writePage(file: string, selectors: readonly string[], options: PageOptions): Promise<void> {
  if (options.dataOnly) return print(JSON.stringify(await dataHere(selectors, options)));
  const save = file === '-' ? (page: string) => process.stdout.write(page) : await saverOf(file);
  const { target } = options;
  save(await documentOf(await (target ? dataThere(target, selectors, options) : dataHere(selectors, options))));
}

async function dataHere(selectors: readonly string[], options: PageOptions): Promise<PageData> {
  const { set = [], artifact = [], all = false } = options;
  const view = await openView(options);
  const redact = await redactorOfRun(view.history.state.run, view.located.recipe, [...set, ...artifact]);
  const status = await lookUpStatus(view);
  const selection = selectors.length > 0 ? await select(view, selectors) : undefined;
  return pageDataOf(view, { status, selectors, selection, all, redact });
}

async function dataThere(target: string, selectors: readonly string[], options: PageOptions): Promise<PageData> {
  const { reportThere } = await import('../remote/client/read.ts');
  return JSON.parse(await reportThere(target, selectors, { ...options, dataOnly: true } as PageOptions));
}
