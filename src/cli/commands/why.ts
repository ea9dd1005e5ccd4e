import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { type JsonOptions, print, printJson, printResult, remark, wantsJson } from '../../common/print.ts';
import { indented } from '../../common/wording.ts';
import { History } from '../../journal/history.ts';
import { readWorkflow } from '../../run/beside.ts';
import { type CampaignOptions, withRecipe } from '../../run/locate.ts';
import { select, type View, viewOfRecipe, viewOfState } from '../../views/view.ts';
import { explain, worstInstances } from '../../views/why.ts';
import { whyText } from '../../views/why-text.ts';
import { type Opened, openState } from '../reading.ts';

const MOST_EXPLAINED = 20;

type WhyOptions = CampaignOptions & JsonOptions & { all?: boolean };

export async function main(selectors: string[], options: WhyOptions): Promise<ExitCode> {
  if (options.target)
    return (await import('../../remote/client/read.ts')).readThere(options.target, 'why', [selectors], options);
  const opened = await openState(options);
  if (namesFiles(opened, selectors)) return traceFiles(opened, selectors, options);
  const { view, source } = await bestView(opened, options);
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

/** A task's name is a selector even if a file has it too. `./NAME` is the file. */
function namesFiles({ located, history }: Opened, words: readonly string[]): boolean {
  const { tasks = [], kinds = [] } = located.recipe ?? history.state.outline ?? {};
  const names = [...tasks, ...kinds].map(({ name }) => name);
  const paths = words.filter((word) => {
    const head = word.replace(/[=[].*/s, '');
    if (head.includes('/')) return true;
    const isTask = names.includes(head) || /[*?{]/.test(head);
    // A replica's name, such as fit_0.5, begins with its task's.
    return !isTask && (hasEntry(word) || (head.includes('.') && !names.some((name) => head.startsWith(`${name}_`))));
  });
  if (paths.length > 0 && paths.length < words.length)
    throw new UserError(`${paths[0]} is a path, and the others are selectors. Ask about them apart.`);
  return paths.length > 0;
}

async function traceFiles(
  { located, history }: Opened,
  paths: readonly string[],
  options: WhyOptions,
): Promise<ExitCode> {
  const { traceFile, tracedJson, tracedText } = await import('../../provenance/trace-file.ts');
  const workflow = await readWorkflow(await withRecipe(located, history, options), history);
  const files = [];
  for (const path of paths) files.push(await traceFile(workflow, path));
  if (wantsJson(options))
    await printJson(
      { workflow: workflow.recipe.name, files: files.map((file) => tracedJson(workflow, file)) },
      options.query,
    );
  else print(files.map((file) => tracedText(workflow, file, options.all === true).join('\n')).join('\n\n'));
  return ExitCode.done;
}

/** Edits show only against the recipe, so it is read even without `-f`. */
async function bestView(
  { located, history, driver }: Opened,
  options: CampaignOptions,
): Promise<{ view: View; source: 'recipe' | 'state' }> {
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
