import type { ErrorObject } from 'ajv';
import { alternativesTo, didYouMean } from '../common/nearest.ts';
import type { Position, Problems } from './diagnostics.ts';
import { validateOperator, validateRecipe } from './generated/validate.ts';
import { childOf, type MapNode, mapEntries, positionOf, toPlain, withChild, type YamlNode } from './tree.ts';

type Validator = ((data: unknown) => boolean) & { errors?: ErrorObject[] | null };

/** Parts of sflow's format that spflow does not run. */
const NOT_SUPPORTED_VALUES = ['osmo'];
/** sflow ignores unknown keys in these, and published recipes have some. */
const LENIENT_SECTIONS = ['backends', 'operators', 'storage'];
/** The keys of a task that nothing else reads. The other checks can go on without a faulty one. */
const SELF_CONTAINED = [
  'script',
  'setup',
  'env',
  'resources',
  'retries',
  'timeout',
  'probes',
  'ports',
  'outputs',
  'inputs',
];
/** Where a task's key belongs that is misplaced, or that other workflow languages have. */
const ELSEWHERE: readonly (readonly [keys: RegExp, advice: string])[] = [
  [/^(cpus|memory|nodes|gpus)$/, 'It belongs under "resources".'],
  [/^threads$/, 'Write resources: { cpus: N }.'],
  [/^output$/, 'The files that a task makes are its "products".'],
  [/^(shell|run|command)$/, 'Its commands go under "script".'],
];
const SHAPES = { map: 'a mapping', list: 'a list', scalar: 'a single value', null: 'nothing' } as const;

/** The tree, fit for the generated types. Throws unless what is wrong with it can be left aside. */
export function checkRecipeShape(tree: MapNode, problems: Problems): MapNode {
  const ignored: string[][] = [];
  const isCampaign = childOf(tree, 'campaign')?.kind === 'map';
  const unusable = report(validateRecipe, tree, problems, isCampaign ? undefined : ignored);
  let usable = ignored.reduce<YamlNode>(without, tree) as MapNode;
  for (const path of unusable) {
    if (path[1] === 'templates') continue;
    if (path[1] !== 'tasks' || !SELF_CONTAINED.includes(path[3] ?? '')) problems.throwIfAny();
    usable = withChild(usable, path.slice(0, 4), undefined);
  }
  return usable;
}

function without(node: YamlNode, [step, ...rest]: readonly string[]): YamlNode {
  if (node.kind === 'list')
    return { ...node, items: node.items.map((item, index) => (index === Number(step) ? without(item, rest) : item)) };
  if (node.kind !== 'map') return node;
  return mapEntries(node, (value, key) => (key !== step ? value : rest.length > 0 ? without(value, rest) : undefined));
}

/** Whether an operator is usable after a task replaced some of its fields. */
export function checkOperatorShape(operator: MapNode, problems: Problems): boolean {
  return report(validateOperator, operator, problems).length === 0;
}

/**
 * Records one message for each mistake, and returns the paths of the values that are missing or unusable. Given `ignored`,
 * an unknown key that sflow passes over is only warned of, and its path is added there.
 */
function report(validate: Validator, tree: MapNode, problems: Problems, ignored?: string[][]): string[][] {
  if (validate(toPlain(tree))) return [];
  const unusable: string[][] = [];
  const faultsOfTemplates = new Set<YamlNode | undefined>();
  for (const error of validate.errors ?? []) {
    const path = error.instancePath
      .split('/')
      .slice(1)
      .map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'));
    const node = childOf(tree, ...path) as YamlNode;
    const parent = childOf(tree, ...path.slice(0, -1));
    const isRemoved = node.kind === 'null' && parent?.kind === 'map';
    // A probe or a list of them: only the branch for the shape that was written has anything to say.
    const isOtherBranch =
      error.keyword === 'type' &&
      /probes\/(readiness|failure)$/.test(error.instancePath) &&
      (node.kind !== 'scalar' || error.schema === 'array');
    if (isRemoved || isOtherBranch || error.keyword === 'anyOf') continue;

    const keyAt = (parent?.kind === 'map' && parent.entries.get(path.at(-1) ?? '')?.keyAt) || node.at;
    // A template's mistake is reported once, and not again for each task that extends it.
    const faulty = error.keyword === 'additionalProperties' ? childOf(node, error.params.additionalProperty) : node;
    const isInTemplate = path[0] === 'workflow' && path[1] === 'templates';
    const isReported = !isInTemplate && faultsOfTemplates.has(faulty);
    if (isInTemplate && error.keyword !== 'required') faultsOfTemplates.add(faulty);
    if (error.keyword === 'additionalProperties') {
      const key: string = error.params.additionalProperty;
      const [message, at] = [unknownKey(error, path), positionOf(node, key)];
      if (ignored && LENIENT_SECTIONS.includes(path[0] ?? '')) {
        problems.warn(`${message} It has no effect, as in sflow.`, at);
        ignored.push([...path, key]);
      } else if (!isReported) problems.error(message, at);
    } else if (error.keyword === 'required') {
      // A template may leave any key to the task.
      if (!isInTemplate && missingKey(error, node as MapNode, path, keyAt, problems, parent))
        unusable.push([...path, error.params.missingProperty]);
    } else {
      if (!isReported) wrongValue(error, node, path, problems);
      unusable.push(path);
    }
  }
  return unusable;
}

function knownKeys(error: ErrorObject): string[] {
  return Object.keys(error.parentSchema?.properties ?? {});
}

function unknownKey(error: ErrorObject, path: readonly string[]): string {
  const key: string = error.params.additionalProperty;
  const known = knownKeys(error);
  const type = error.parentSchema?.properties?.type?.const;
  const place = path.length > 0 ? `in ${describe(path)}` : type ? 'for this operator' : 'at the top level';
  const advice = known.includes('resources') && ELSEWHERE.find(([keys]) => keys.test(key))?.[1];
  const hint = advice ? ` ${advice}` : didYouMean(key, known) || ` The keys are: ${known.join(', ')}.`;
  return `Unknown key "${key}" ${place}${type ? `, whose type is ${type}` : ''}.${hint}`;
}

function missingKey(
  error: ErrorObject,
  map: MapNode,
  path: readonly string[],
  at: Position,
  problems: Problems,
  parent: YamlNode | undefined,
): boolean {
  const key: string = error.params.missingProperty;
  // Null removes other keys, but a variable's value may be null.
  if (key === 'value' && map.entries.has(key)) return false;
  const known = knownKeys(error);
  const strangers = [...map.entries.keys()].filter((name) => !known.includes(name));
  const isMisspelt = known.length > 0 && strangers.some((name) => didYouMean(name, known) === didYouMean(key, known));
  const mayBeFragment = key === 'workflow' || (key === 'tasks' && !map.entries.has('name'));
  const hint = mayBeFragment
    ? ' If this is a fragment, name the recipe that it adds to as well.'
    : key === 'script' && path[1] === 'tasks' && path[2] !== undefined
      ? tasksElsewhere(path[2], parent as MapNode, at)
      : '';
  const owner = path.length > 0 ? describe(path) : key === 'workflow' ? 'The recipe' : 'This operator';
  if (!isMisspelt) problems.error(`${owner} needs "${key}".${hint}`, at);
  return true;
}

/** A fragment that misnames the task it means to change seems to declare a new one. */
function tasksElsewhere(name: string, tasks: MapNode, at: Position): string {
  const others = [...tasks.entries].filter(([, { value }]) => (childOf(value, 'script')?.at ?? at).file !== at.file);
  const names = others.map(([other]) => other);
  return names.length > 0 ? ` No other file has a task of this name.${alternativesTo(name, names)}` : '';
}

function wrongValue(error: ErrorObject, node: YamlNode, path: readonly string[], problems: Problems): void {
  if (error.keyword === 'minItems' || error.keyword === 'maxItems') {
    const { limit } = error.params;
    problems.error(
      `${describe(path)} ${limit === 1 ? 'cannot be empty' : `must be a list of ${limit} items`}.`,
      node.at,
    );
  } else if (error.keyword === 'type') {
    const types = [error.params.type].flat();
    const wanted = types.includes('object') ? SHAPES.map : types.includes('array') ? SHAPES.list : SHAPES.scalar;
    let hint = '';
    if (wanted === SHAPES.scalar && node.kind === 'map') hint = ' A text that holds ": " needs quotes.';
    if (wanted === SHAPES.list && node.kind === 'scalar') hint = ' Begin each item with "- ", or write [ITEM].';
    if (wanted === SHAPES.map) hint = mappingHint(error, node);
    problems.error(`${describe(path)} must be ${wanted}, not ${SHAPES[node.kind]}.${hint}`, node.at);
  } else if (error.keyword === 'enum') {
    wrongChoice(node, path, error.params.allowedValues, problems);
  } else {
    // The discriminator: its branches are named like #/definitions/slurmBackend.
    const types = error.parentSchema?.oneOf.map(({ $ref }: { $ref: string }) =>
      $ref.replace(/^.*\/|Backend$|Operator$/g, '').replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    );
    const type = childOf(node, 'type');
    if (type && type.kind !== 'null') wrongChoice(type, [...path, 'type'], types, problems);
  }
}

function mappingHint(error: ErrorObject, node: YamlNode): string {
  const known = knownKeys(error);
  if (node.kind === 'scalar' && known.includes('count')) return ` Write { count: ${node.text} }.`;
  if (error.parentSchema?.discriminator) return ' Each entry has a name of your choice, as in NAME: { type: ... }.';
  return known.length > 0 ? ` Its keys are: ${known.join(', ')}.` : '';
}

function wrongChoice(node: YamlNode, path: readonly string[], choices: readonly string[], problems: Problems): void {
  const text = node.kind === 'scalar' ? node.text : '';
  const hint =
    text === 'docker' && choices.includes('docker_run')
      ? ' "docker" is the type of the backend; its operator is "docker_run".'
      : didYouMean(text, choices);
  problems.error(
    NOT_SUPPORTED_VALUES.includes(text)
      ? `"${path.at(-1)}: ${text}" is not supported yet.`
      : `${describe(path)} must be one of ${choices.join(', ')}.${hint}`,
    node.at,
  );
}

function describe(path: readonly string[]): string {
  return path.join('.').replace(/\.(\d+)(?=\.|$)/g, '[$1]');
}
