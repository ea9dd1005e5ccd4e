import { isSecretSetting, showSecret, splitSetting } from '../common/secrets.ts';
import { inferScalar } from '../expression/index.ts';
import { fromEnvironment, setsSecret } from './secret-variables.ts';
import type { Recipe, RecipeRequest } from './types.ts';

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
