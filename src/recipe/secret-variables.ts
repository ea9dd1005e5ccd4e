import { isSecretSetting, looksSecret, showSecret, splitSetting } from '../common/secrets.ts';
import { inferScalar } from '../expression/index.ts';
import { keepSecret, secretVariableOf } from './concealed.ts';
import type { Problems } from './diagnostics.ts';
import { reachedBy } from './reach.ts';
import { parseBoolean } from './reader.ts';
import type { Scopes } from './scopes.ts';
import { isTemplate, textOf } from './text.ts';
import { childOf, type MapNode, scalarsIn, withChild, type YamlNode } from './tree.ts';
import type { Recipe, RecipeRequest, Task, Text, Variable } from './types.ts';

/** Whether a variable looks like a secret, or is made from one. */
export function holdsSecret(variable: Variable, recipe: Recipe, scopes: Scopes): boolean {
  const isSecret = ({ name, secret }: Variable): boolean => {
    if (secret) return true;
    const text = scopes.variableText(name);
    return looksSecret(name, text) && Number.isNaN(Number(text));
  };
  const { variables, references } = reachedBy(variable.texts, recipe);
  return (
    [variable, ...variables].some(isSecret) ||
    references.some(({ path: [root, name] }) => root === 'env' && looksSecret(name ?? '', ''))
  );
}

/** The paths of the variables that say `secret: true`. */
function secretPaths(tree: MapNode): string[][] {
  const keysAt = (...path: string[]): string[][] => {
    const node = childOf(tree, ...path);
    return node?.kind === 'map' ? [...node.entries.keys()].map((key) => [...path, key]) : [];
  };
  const owners = [[], ['workflow'], ...keysAt('workflow', 'tasks')];
  return owners
    .flatMap((owner) => keysAt(...owner, 'variables'))
    .filter((path) => {
      const flag = childOf(tree, ...path, 'secret');
      return flag?.kind === 'scalar' && parseBoolean(flag.text) === true;
    });
}

/** Comes before any check, since an error quotes the line that it is about. */
export function keepWrittenSecrets(tree: MapNode): void {
  for (const path of secretPaths(tree).reverse()) {
    const value = childOf(tree, ...path, 'value');
    for (const { text } of value ? scalarsIn(value).filter((scalar) => !isTemplate(scalar)) : [])
      keepSecret(path.at(-1) ?? '', text, true);
  }
}

/** The tree with each secret that is written out in it read from the environment instead. */
export function withSecretsFromEnvironment(tree: MapNode): MapNode {
  return secretPaths(tree).reduce((changed, path) => {
    const value = childOf(tree, ...path, 'value');
    if (value?.kind !== 'scalar' || isTemplate(value) || value.text === '') return changed;
    return withChild(changed, [...path, 'value'], { ...value, text: fromEnvironment(path.at(-1) ?? '') });
  }, tree);
}

export function fromEnvironment(name: string): string {
  return `\${{ env.${secretVariableOf(name)} }}`;
}

/** Whether a `NAME=VALUE` sets a variable that says `secret: true`. */
export function setsSecret(setting: string, { variables }: Pick<Recipe, 'variables'>): boolean {
  const variable = variables.get(splitSetting(setting)[0].trim());
  return variable?.secret === true || variable?.hides?.secret === true;
}

/** A secret may go to a script or its environment. These places would put it on a command line, in a name or in a file. */
export function checkSecretsStayHidden(recipe: Recipe, backends: YamlNode | undefined, problems: Problems): void {
  const check = (texts: readonly Text[], where: string, task?: Task): void => {
    for (const text of texts) {
      const secret = [...reachedBy([text], recipe, task).variables].find((variable) => variable.secret);
      if (secret) problems.error(`The secret ${secret.name} would show in ${where}. Pass it through "env".`, text.at);
    }
  };
  const declared = [recipe, ...recipe.tasks].flatMap(({ variables }) => [...variables.values()]);
  if (!declared.some(({ secret, hides }) => secret || hides?.secret)) return;
  check((backends ? scalarsIn(backends) : []).filter(isTemplate).map(textOf), "a backend's commands");
  for (const { content } of recipe.artifacts) check(content ? [content] : [], "an artifact's file");
  for (const { dir } of recipe.kinds) check([dir], 'a path');
  for (const task of recipe.tasks) {
    const { operator, products, inputs, replicas, variables } = task;
    check(operator.type.startsWith('k8s') ? operator.image : operator.texts, "the operator's command line", task);
    check([...products.map(({ path }) => path), ...inputs], 'a path', task);
    for (const name of replicas?.sweep(0).keys() ?? []) {
      if ((variables.get(name) ?? recipe.variables.get(name))?.secret)
        problems.error(`The secret ${name} cannot be swept, since replicas are named by their values.`, task.at);
    }
  }
}

/** Whether the command line, or a row of a table, brings something that others should not read. */
export function bringsSecret({ set = [], artifacts = [], extraDockerArgs = [] }: RecipeRequest): boolean {
  return showSecret(extraDockerArgs) || [...set, ...artifacts].some(isSecretSetting);
}

/** The request with each variable that says `secret: true` read from the environment, which sbatch passes on. */
export function withoutDeclaredSecrets(request: RecipeRequest, recipe: Recipe): RecipeRequest {
  const apart = (setting: string): string => {
    const [name, value] = splitSetting(setting);
    return setsSecret(setting, recipe) && !value.includes('${{') ? `${name}=${fromEnvironment(name.trim())}` : setting;
  };
  return { ...request, set: request.set?.map(apart) };
}

/** The request with its secrets read from the environment, so that `ps` on the node does not show them. */
export function withSecretsApart(request: RecipeRequest): { request: RecipeRequest; env: Map<string, string> } {
  const env = new Map<string, string>();
  function apart(setting: string): string {
    const [name, value] = splitSetting(setting);
    // The environment holds only text, and MAX_TOKENS=128 has to stay a number.
    const isText = typeof inferScalar(value) === 'string' && !/^\s*[[{]|\$\{\{|^file:\/\//.test(value);
    if (!isText || !isSecretSetting(setting)) return setting;
    const variable = `SPFLOW_SECRET_${env.size + 1}`;
    env.set(variable, value);
    return `${name}=\${{ env.${variable} }}`;
  }
  return { request: { ...request, set: request.set?.map(apart), artifacts: request.artifacts?.map(apart) }, env };
}
