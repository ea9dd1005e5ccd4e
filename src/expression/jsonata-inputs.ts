// Finds what a JSONata expression names in the context. It is given that and nothing else.
import { at, fail, MAX_DEPTH, tooDeep } from './limits.ts';

/** A node of JSONata's syntax tree, whose published type leaves most fields out. */
export interface AstNode {
  type?: string;
  value?: unknown;
  /** Where its token ends. */
  position?: number;
  steps?: AstNode[];
  procedure?: AstNode;
  arguments?: AstNode[];
  [field: string]: unknown;
}

export interface Input {
  /** The field of the input document under which the expression looks for it. */
  readonly slot: string;
  readonly names: readonly string[];
  readonly offset: number;
  readonly exposed: boolean;
  readonly optional: boolean;
}

interface Place {
  /** Names are looked up in the context here, rather than in something already taken from it. */
  atRoot: boolean;
  exposed: boolean;
  optional: boolean;
  /** The result goes into the output as it is, so a `$quote()` here holds. */
  whole: boolean;
  /** It is the list that a `$join` receives. Any other list is printed with escapes, which undo quoting. */
  joined?: boolean;
}

export const UNAVAILABLE = ['eval', 'now', 'millis', 'random', 'shuffle'];
const NUMERIC_FUNCTIONS =
  /^(?:count|sum|max|min|average|number|floor|ceil|round|abs|sqrt|power|length|boolean|not|exists|contains)$/;
const NUMERIC_OPERATORS = /^(?:[-+*/%=<>]|[!<>]=|and|or|in|\.\.)$/;
/** These fields of a node are evaluated against that node's result. */
const SUFFIXES = ['stages', 'predicate', 'group', 'terms'];
const IGNORED_FIELDS = new Set(['value', 'slot', 'ancestor', 'seekingParent', 'signature']);

const hasSuffix = (node: AstNode): boolean => SUFFIXES.some((field) => field in node);

function childrenOf(value: unknown): AstNode[] {
  if (Array.isArray(value)) return value.flatMap(childrenOf);
  return typeof value === 'object' && value !== null ? [value as AstNode] : [];
}

function nodesOf(root: AstNode, depth = 0): AstNode[] {
  if (depth > MAX_DEPTH) fail(tooDeep());
  const fields = Object.entries(root).filter(([field]) => !IGNORED_FIELDS.has(field));
  return [root, ...fields.flatMap(([, value]) => childrenOf(value)).flatMap((child) => nodesOf(child, depth + 1))];
}

/** Points each path of the tree at its own slot. `start` is where the expression stands in the template. */
export function claimInputs(root: AstNode, start: number): Input[] {
  const nodes = nodesOf(root);
  const offsetOf = (node: AstNode): number => {
    const width = String(node.value).length + (node.type === 'variable' ? 1 : 0);
    return start + Math.max(0, (node.position ?? 0) - width);
  };
  for (const node of nodes) {
    if (node.type !== 'variable') continue;
    at(offsetOf(node));
    const name = String(node.value);
    if (name.startsWith('__')) fail('Names that begin with $__ are reserved.');
    if (UNAVAILABLE.includes(name)) {
      fail(
        `$${name} is not available: a recipe must give the same text each time, from inputs that are known beforehand.`,
      );
    }
  }
  // With a name rebound, `$quote` and `$count` may be anything.
  const rebound = new Set(
    nodes.flatMap((node) => {
      const bound = node.type === 'bind' ? childrenOf(node.lhs) : node.type === 'lambda' ? (node.arguments ?? []) : [];
      return [...bound.map(({ value }) => value), node.focus, node.index];
    }),
  );
  // `%` and `@` step back out of a path, so any name may be one of the context's.
  const stepsBack = nodes.some((node) => node.type === 'parent' || 'focus' in node);
  // A variable could carry a value past the function that makes it safe.
  const binds = nodes.some((node) => node.type === 'bind');
  const inputs: Input[] = [];

  const visitPath = (node: AstNode, steps: AstNode[], place: Place): void => {
    const [head] = steps as [AstNode];
    const fromRoot = head.type === 'variable' && (head.value === '$' || (head.value === '' && place.atRoot));
    const skipped = fromRoot && !hasSuffix(head) && steps[1]?.type === 'name' ? 1 : 0;
    let end = skipped;
    if (skipped || place.atRoot) while (steps[end]?.type === 'name' && !hasSuffix(steps[end++]!));
    const last = steps.at(-1) ?? head;
    const endsQuoted =
      place.whole && place.joined && steps.length > Math.max(end, 1) && isCall(last, 'quote') && !hasSuffix(last);
    const exposed = place.exposed && !(endsQuoted && !hasSuffix(node));
    const first = steps[skipped];
    if (first && end > skipped) {
      const names = steps.slice(skipped, stepsBack ? skipped + 1 : end).map(({ value }) => String(value));
      const slot = names.join('\0');
      inputs.push({ slot, names, offset: offsetOf(first), exposed: exposed || binds, optional: place.optional });
      first.value = slot;
    }
    for (const [index, step] of steps.entries()) {
      if (index >= skipped) visit(step, { ...place, exposed, atRoot: place.atRoot && index === 0, whole: false });
    }
  };

  const isCall = (node: AstNode, name: string | RegExp): boolean => {
    const called = node.type === 'function' && node.procedure?.type === 'variable' ? String(node.procedure.value) : '';
    return !rebound.has(called) && (typeof name === 'string' ? called === name : name.test(called));
  };

  const visit = (node: AstNode, outer: Place): void => {
    const place = { ...outer, whole: outer.whole && !hasSuffix(node) };
    const isContext = node.type === 'variable' ? node.value === '' : /^(wildcard|descendant)$/.test(node.type ?? '');
    if ((isContext && place.atRoot) || (node.type === 'variable' && node.value === '$')) {
      at(offsetOf(node));
      fail('JSONata cannot take the whole context. Name what it needs, as in $.variables.A.');
    }
    if (node.steps) visitPath(node, node.steps, place);
    const numeric =
      isCall(node, NUMERIC_FUNCTIONS) || (node.type === 'binary' && NUMERIC_OPERATORS.test(String(node.value)));
    const safe = numeric || (place.whole && isCall(node, 'quote'));
    const inner: Place = {
      ...place,
      atRoot: place.atRoot && node.type !== 'transform',
      exposed: place.exposed && !safe,
      optional: place.optional || isCall(node, 'exists'),
      whole: place.whole && (isCall(node, 'join') || (node.type === 'binary' && node.value === '&')),
      joined: isCall(node, 'join'),
    };
    for (const [field, value] of Object.entries(node)) {
      if (field === 'steps' || IGNORED_FIELDS.has(field)) continue;
      const within = SUFFIXES.includes(field) ? { ...place, atRoot: false, whole: false } : inner;
      for (const child of childrenOf(value)) visit(child, within);
    }
  };

  visit(root, { atRoot: true, exposed: true, optional: false, whole: true });
  if (!stepsBack) return inputs;
  return nodes.flatMap((node) => {
    const slot = String(node.value);
    return node.type === 'name' ? [{ slot, names: [slot], offset: offsetOf(node), exposed: true, optional: true }] : [];
  });
}
