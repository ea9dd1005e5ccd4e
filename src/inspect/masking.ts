import { looksSecret } from '../common/secrets.ts';
import { toText, type Value } from '../expression/index.ts';
import { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import { HIDDEN, keepSecret } from '../recipe/concealed.ts';
import { reachedBy } from '../recipe/reach.ts';
import { Scopes } from '../recipe/scopes.ts';

/** A number is no secret, and a path only says where one is kept. */
export function isSecretValue(name: string, text: string): boolean {
  return looksSecret(name, text) && Number.isNaN(Number(text)) && !text.startsWith('/');
}

/** A secret is hidden before any expression reads it, so that no filter or quoting can let it through. */
class MaskedScopes extends Scopes {
  override evaluate(...args: Parameters<Scopes['evaluate']>): Value {
    const [{ name, secret }] = args;
    const value = secret ? HIDDEN : super.evaluate(...args);
    return typeof value === 'string' && isSecretValue(name, toText(value)) ? HIDDEN : value;
  }
}

/** For rendering scripts that are only to be shown. */
export function maskedResolver({ recipe, identities, resolver: { runDir } }: Workflow): Resolver {
  for (const task of recipe.tasks) {
    const { references } = reachedBy([...task.setup, ...task.script, ...task.env.values()], recipe, task);
    for (const [root, name] of references.map(({ path }) => path)) {
      const value = root === 'env' && name ? process.env[name] : undefined;
      if (name && value && isSecretValue(name, value)) keepSecret(name, value);
    }
  }
  return new Resolver(recipe, identities, new MaskedScopes(recipe, { runDir }), runDir);
}
