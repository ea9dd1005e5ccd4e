import { ANYTHING, leaves, type MapShape, type Refusal, record, type Shape } from './references.ts';

/** The names that only exist for one instance of a task, or one unit. */
export const LAUNCH_NAMES = [
  'unit',
  'parent',
  'units',
  'replica',
  'results',
  'products',
  'task',
  'group',
  'inputs',
] as const;
export type LaunchShapes = Partial<Record<(typeof LAUNCH_NAMES)[number] | 'result', Shape | Refusal>>;

/** The names that always exist. They hide a variable of the same bare name. */
export const RECIPE_NAMES = ['variables', 'artifacts', 'backends', 'workflow', 'workspace', 'recipe', 'env'] as const;

export const NODES: Shape = { item: record(leaves('name', 'ip_address', 'index', 'num_gpus')) };

interface Declarations {
  readonly variables: ReadonlyMap<string, unknown>;
  readonly artifacts: readonly { readonly name: string }[];
  readonly backends: readonly { readonly name: string }[];
}

/** What an expression can read in one place. */
export interface Context {
  readonly shape: MapShape;
  /** It is evaluated for each instance, rather than when the recipe loads. */
  readonly atLaunch: boolean;
}

export function contextOf(
  recipe: Declarations,
  task?: Pick<Declarations, 'variables'>,
  launch?: LaunchShapes,
): Context {
  const variableNames = (): string[] => [...recipe.variables.keys(), ...(task?.variables.keys() ?? [])];
  const variable = (name: string): Shape | undefined =>
    recipe.variables.has(name) || task?.variables.has(name) ? ANYTHING : undefined;
  const own: Record<(typeof RECIPE_NAMES)[number], Shape> = {
    variables: { entries: { noun: 'variable', keys: variableNames, get: variable } },
    artifacts: collection('artifact', recipe.artifacts, record(leaves('uri', 'path'))),
    backends: collection('backend', recipe.backends, record({ name: ANYTHING, nodes: NODES })),
    workflow: record(leaves('name')),
    workspace: record(leaves('dir')),
    recipe: record(leaves('dir')),
    env: ANYTHING,
  };
  const fixed = record({ ...own, ...launch }).entries;
  const elsewhere = (name: string): Refusal | undefined => {
    if (name === 'wildcards') return { refused: 'What a task repeats over is "unit": write unit.id, or unit.COLUMN.' };
    if (!(LAUNCH_NAMES as readonly string[]).includes(name)) return undefined;
    if (name === 'inputs' && launch)
      return {
        refused:
          'Only a script, "env", "when", "resources", "timeout" or a floor reads "inputs", and they need names: inputs: { NAME: PATH }.',
      };
    if (name === 'parent')
      return {
        refused:
          '"parent" exists only in the "file" of a unit kind that has "of", and in its "dir" if it has "shared: false".',
      };
    const where = launch ? '' : ' This value is fixed when the recipe loads; a script or "env" can read it.';
    return { refused: `"${name}" cannot be read here.${where}` };
  };
  const entries = {
    noun: 'variable or context',
    keys: () => [...fixed.keys(), ...variableNames()],
    get: (name: string) => fixed.get(name) ?? variable(name) ?? elsewhere(name),
  };
  return { shape: { entries }, atLaunch: launch !== undefined };
}

/** Uploads may also name the run, which does not exist while the recipe loads. */
export function withRun({ shape }: Context): Context {
  const { keys, get, noun } = shape.entries;
  const workflow = record(leaves('name', 'run_id', 'output_dir'));
  return {
    shape: { entries: { keys, noun, get: (name) => (name === 'workflow' ? workflow : get(name)) } },
    atLaunch: true,
  };
}

/** A position is worked out from the journal, which holds units and variables but nothing of any host. */
export function positionContext({ shape }: Context): Context {
  const { keys, get, noun } = shape.entries;
  const isRefused = (name: string): boolean => name !== 'variables' && RECIPE_NAMES.some((own) => own === name);
  const refusal = (name: string): Refusal => ({
    refused: `A position reads only "unit" and variables. Put what it needs of "${name}" in a variable.`,
    always: true,
  });
  const entries = {
    noun,
    keys: () => [...keys()].filter((name) => !isRefused(name)),
    get: (name: string) => (isRefused(name) ? refusal(name) : get(name)),
  };
  return { shape: { entries }, atLaunch: true };
}

function collection(noun: string, members: readonly { readonly name: string }[], shape: Shape): Shape {
  const keys = (): string[] => members.map(({ name }) => name);
  return { entries: { noun, keys, get: (key) => (members.some(({ name }) => name === key) ? shape : undefined) } };
}
