import { UserError } from '../common/errors.ts';
import { type JsonOptions, printResult } from '../common/print.ts';
import { counted } from '../common/words.ts';
import { Selector } from '../plan/selector.ts';
import { writeCrate } from '../provenance/crate.ts';
import { readWorkflow } from '../run/beside.ts';
import { type CampaignOptions, withRecipe } from '../run/locate.ts';
import { openState } from './reading.ts';

/** `report --crate DIR` */
export async function reportCrate(
  dir: string,
  selectors: readonly string[],
  options: CampaignOptions & JsonOptions,
): Promise<void> {
  const other = ['html', 'format', 'table', 'target'].find((name) => name in options);
  if (other) throw new UserError(`--crate writes a folder on this machine, so it cannot go with --${other}.`);
  if (dir === '') throw new UserError('--crate is empty. Name a folder.');
  const { located: found, history } = await openState(options);
  const located = await withRecipe(found, history, options);
  const workflow = await readWorkflow(located, history);
  const chosen = selectors.flatMap((text) => new Selector(text, workflow.graph).unitTasks(true));
  const instances = await writeCrate(dir, workflow, located.request, selectors.length > 0 ? chosen : undefined);
  await printResult(options, { dir, instances }, () => [`Wrote ${dir}, with ${counted(instances, 'instance')}.`]);
}
