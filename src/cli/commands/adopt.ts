import { ExitCode, UserError } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { counted } from '../../common/words.ts';
import { adoptProducts } from '../../run/adopt.ts';
import { rememberedRun } from '../../run/folders.ts';
import { longTable } from '../../views/counts.ts';
import { print, printJson, wantsJson } from '../../views/print.ts';
import { touchedQuestion, uncheckedQuestion } from '../../views/questions.ts';
import { indented, oneLine, paragraphs } from '../../views/wording.ts';
import { type AmendOptions, amend, ask, countByTask } from '../amend.ts';

const MOST_REFUSALS = 20;

export async function main(selectors: string[], options: AmendOptions): Promise<ExitCode> {
  const { result, layout, toRun } = await amend(selectors, withFirstRecipe(options), async (planned, isChosen) => {
    if (!planned.recipe.campaign) throw new UserError('Only a campaign has products to adopt. Name one with -f.');
    const adoption = await adoptProducts(planned, isChosen);
    await ask([...uncheckedQuestion(adoption.unchecked), ...touchedQuestion(adoption.touched)], options);
    return adoption;
  });
  const adopted = countByTask(
    layout,
    result.adopted.map(({ unitTask }) => unitTask),
  );
  const refused = result.refused.map(({ unitTask, replica, why }) => ({
    name: layout.graph.nameOf(unitTask, replica),
    why,
  }));
  if (wantsJson(options)) {
    await printJson({ adopted, refused, to_run: toRun }, options.query);
    return ExitCode.done;
  }
  const refusals = refused.slice(0, MOST_REFUSALS).map(({ name, why }) => `${name}: ${oneLine(why)}`);
  if (refused.length > MOST_REFUSALS) refusals.push(`and ${refused.length - MOST_REFUSALS} more (--json lists them)`);
  const lines = paragraphs(
    longTable(['task', 'adopted'], Object.entries(adopted)),
    refusals.length > 0 ? ['Not adopted, and made again if needed:', ...indented(refusals)] : [],
    [
      `${options.dryRun ? 'Would adopt' : 'Adopted'} ${counted(result.adopted.length, 'instance')}; ${counted(toRun, 'instance')} left to run.`,
    ],
  );
  print(...lines);
  return ExitCode.done;
}

/** Adopting comes before the first run, so there may be no last recipe to go by. It then takes the one that `run` would. */
function withFirstRecipe(options: AmendOptions): AmendOptions {
  const isKnown = options.file ?? options.stateDir ?? rememberedRun(process.cwd());
  return !isKnown && hasEntry('sflow.yaml') ? { ...options, file: ['sflow.yaml'] } : options;
}
