import { type JsonOptions, printResult } from '../../common/print.ts';
import { showInstance, showText } from '../../inspect/show.ts';
import { chooseInstance } from '../../inspect/subject.ts';
import { readWorkflow } from '../../run/beside.ts';
import { type CampaignOptions, withRecipe } from '../../run/locate.ts';
import { openState } from '../reading.ts';

export async function main(selector: string, options: CampaignOptions & JsonOptions): Promise<void> {
  const { located, history } = await openState(options);
  const workflow = await readWorkflow(await withRecipe(located, history, options), history);
  const shown = showInstance(workflow, chooseInstance(workflow, selector));
  await printResult(options, shown, () => showText(shown));
}
