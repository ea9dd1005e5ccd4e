import { digestOf } from '../common/digest.ts';
import { couldBeToken, looksSecret, showSecret } from '../common/secrets.ts';
import { conceal } from '../recipe/concealed.ts';
import { reachedBy } from '../recipe/reach.ts';
import type { Recipe, Task, Variable } from '../recipe/types.ts';

const VARIABLE = /^variable (?:\w+-level )?(.*?)(?:\.domain)?$/s;

/** A fact as the journal may hold it: without what looks secret, and without what the command line gave. */
export function shownFact(label: string, text: string, recipe: Recipe, task: Task): string {
  if (isGiven(label, recipe, task) && couldBeToken(text)) return hidden(text);
  if (label.startsWith('operator ') && showSecret([text])) return hidden(text);
  return conceal(text)
    .split('\n')
    .map((line) => (looksSecret(label, line) ? hidden(line) : line))
    .join('\n');
}

function isGiven(label: string, recipe: Recipe, task: Task): boolean {
  const holdsGiven = (variable: Variable | undefined): boolean =>
    variable !== undefined && ((variable.isGiven && couldBeToken(variable.source)) || holdsGiven(variable.hides));
  // The command line can add to these.
  if (label === 'operator extra_args' && task.operator.type === 'docker_run') return true;
  const name = VARIABLE.exec(label)?.[1];
  const variables = [task, recipe].flatMap((owner) => (name !== undefined && owner.variables.get(name)) || []);
  const texts = label === 'image' ? task.operator.image : variables.flatMap((variable) => variable.texts);
  return (
    [...variables, ...(texts.length > 0 ? reachedBy(texts, recipe, task).variables : [])].some(holdsGiven) ||
    (label.startsWith('artifact ') &&
      recipe.artifacts.some(({ name, uri }) => label === `artifact ${name}` && uri.at.file === '--artifact'))
  );
}

/** A few digits are kept, so that a change still shows. */
function hidden(text: string): string {
  return `(hidden ${(digestOf(text) % 4096).toString(16)})`;
}
