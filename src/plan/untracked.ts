import { isWithin } from '../common/files.ts';
import type { Mapping, Value } from '../expression/index.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Artifact, Recipe, Task, Variable } from '../recipe/types.ts';
import { UNCOUNTED } from './script-words.ts';

/** A frozen folder that holds the campaign's own output would never be the same twice, so it cannot count whole. */
export function holdsOutput(path: string, recipe: Recipe, runDir: string): boolean {
  return isWithin(recipe.workspaceDir, path) || isWithin(runDir, path);
}

/** Scopes in which all that comes from an untracked variable or artifact carries the mark `UNCOUNTED`, however it is passed on. */
export class MarkedScopes {
  private readonly scopes: Scopes;
  private readonly tasks = new Map<Task, Task>();

  /** `frozen` has the copies of frozen artifacts, once they are made. */
  constructor(recipe: Recipe, runDir: string, frozen?: ReadonlyMap<Artifact, string>) {
    this.scopes = new Scopes(
      { ...recipe, variables: marked(recipe.variables) },
      {
        runDir,

        frozenPath: (artifact) => {
          const { path } = this.scopes.locate(artifact);
          const countsWhole = artifact.freeze && !holdsOutput(path, recipe, runDir);
          return !artifact.tracked || countsWhole || path.includes(UNCOUNTED)
            ? path + UNCOUNTED
            : frozen?.get(artifact);
        },
      },
    );
    for (const task of recipe.tasks) this.tasks.set(task, { ...task, variables: marked(task.variables) });
  }

  of(task: Task, sweep?: ReadonlyMap<string, Value>): Mapping {
    return this.scopes.of(this.tasks.get(task), sweep);
  }
}

function marked(variables: ReadonlyMap<string, Variable>): Map<string, Variable> {
  return new Map([...variables].map(([name, variable]) => [name, markedVariable(variable)]));
}

function markedVariable(variable: Variable): Variable {
  // A marked value must not be taken for another secret.
  if (variable.secret) return { ...variable, evaluate: () => UNCOUNTED };
  const hides = variable.hides && markedVariable(variable.hides);
  return {
    ...variable,
    hides,
    evaluate: variable.tracked ? variable.evaluate : (scope) => mark(variable.evaluate(scope)),
  };
}

/** At the end of each word, where it disturbs the fewest expressions. */
function mark(value: Value): Value {
  if (Array.isArray(value)) return value.map(mark);
  return typeof value === 'string' && Number.isNaN(Number(value))
    ? value.replace(/[^\s:](?=[\s:]|$)(?!:\/\/)/g, `$&${UNCOUNTED}`)
    : value;
}
