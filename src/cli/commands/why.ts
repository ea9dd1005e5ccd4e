import { ExitCode, UserError } from '../../common/errors.ts';
import { type JsonOptions, printResult, remark, wantsJson } from '../../common/print.ts';
import { indented } from '../../common/wording.ts';
import { History } from '../../journal/history.ts';
import { type CampaignOptions, withRecipe } from '../../run/locate.ts';
import { select, type View, viewOfRecipe, viewOfState } from '../../views/view.ts';
import { explain, worstInstances } from '../../views/why.ts';
import { whyText } from '../../views/why-text.ts';
import { openState } from '../reading.ts';

const MOST_EXPLAINED = 20;

export async function main(
  selectors: string[],
  options: CampaignOptions & JsonOptions & { all?: boolean },
): Promise<ExitCode> {
  if (options.target)
    return (await import('../../remote/client/read.ts')).readThere(options.target, 'why', [selectors], options);
  const { view, source } = await bestView(options);
  const chosen = await select(view, selectors);
  const all = options.all === true;
  const instances = await explain(
    view,
    all || wantsJson(options) ? chosen : worstInstances(view, chosen, MOST_EXPLAINED),
  );
  const data = { workflow: view.overview.graph.outline.name, source, instances };
  await printResult(options, data, () => [whyText(instances, chosen.length, all).join('\n')]);
  return ExitCode.done;
}

/** Edits show only against the recipe, so it is read even without `-f`. */
async function bestView(options: CampaignOptions): Promise<{ view: View; source: 'recipe' | 'state' }> {
  const { located, history, driver } = await openState(options);
  const asksAboutChange = options.set !== undefined || options.artifact !== undefined;
  if (driver && (history.state.outline || !located.recipe)) {
    if (asksAboutChange)
      remark('A run is at work. This answer is by the plan that it began with, whatever is set here.');
    return { view: viewOfState(history, true), source: 'state' };
  }
  try {
    return { view: await viewOfRecipe(await withRecipe(located, history, options), history), source: 'recipe' };
  } catch (error) {
    if (!(error instanceof UserError) || asksAboutChange || !history.exists) throw error;
    remark('The recipe cannot be used, so this answer is from the state alone and shows no later edit:');
    remark(...indented([error.message]), '');
    // The plan that failed may have left its records in the first reading.
    return { view: viewOfState(new History(located.stateDir), false), source: 'state' };
  }
}
