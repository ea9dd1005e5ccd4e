import { getOrCreate, range } from '../common/collections.ts';
import { digestOf, foldText } from '../common/digest.ts';
import { looksSecret } from '../common/secrets.ts';
import { shortened } from '../common/words.ts';
import {
  isTruthy,
  lazyMapping,
  Mapping,
  mappingOf,
  overlay,
  type Reference,
  toText,
  type Value,
} from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import type { CheckOutcome, EndRecord, Verdict } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { RecipeError } from '../recipe/diagnostics.ts';
import { parseBoolean } from '../recipe/reader.ts';
import type { Requirement } from '../recipe/types.ts';
import type { Node } from './graph.ts';
import type { Places } from './places.ts';
import { recordedResults, resultsOf } from './results.ts';
import type { Stage } from './stages.ts';
import type { Standing } from './standing.ts';

const PER_INSTANCE = new Set<unknown>(['result', 'results', 'unit', 'replica']);
const MOST_CHARACTERS = 200;

export type Checked = Pick<Verdict, 'checks' | 'checksKey'>;

/** Evaluates the checks of `require`, for a new attempt and for finished work. */
export class Requirements {
  private readonly stageKeys = new Map<Stage, { readonly key: number; readonly readsUnit: boolean }>();

  constructor(
    private readonly places: Places,
    private readonly standing: Standing,
    private readonly history: History,
  ) {}

  /** `verdict` holds the attempt's own results. */
  check(node: Node, replica: number, verdict: Verdict | undefined): Checked {
    const { places, history } = this;
    const requirements = this.of(places.graph.stageOf(node));
    if (requirements.length === 0) return {};
    const results = lazyMapping(
      () => [],
      (task) => {
        const other = places.neighbour(node, task);
        return other === undefined ? undefined : recordedResults(places, history, other);
      },
    );
    const scope = overlay(mappingOf({ result: resultsOf(verdict), results }), places.scopeOf(node, replica));
    return {
      checks: Object.fromEntries(requirements.map((requirement) => [requirement.name, outcomeOf(requirement, scope)])),
      checksKey: this.keyOf(node),
    };
  }

  /** Judges again the finished work whose checks have been edited. Gives the nodes that fail now, and why. */
  recheck(): Map<Node, string> {
    const { standing, history } = this;
    const { graph } = standing;
    const failing = new Map<Node, string>();
    for (const stage of graph.stages.filter(({ requires }) => requires)) {
      for (const node of graph.nodesOf(stage)) {
        const [unit, key] = [graph.unitOf(node), this.keyOf(node)];
        for (const replica of range(standing.widthOf(node))) {
          const rows = stage.rows(replica);
          if (rows.checksKey.get(unit) === key || !standing.isInstanceCurrent(node, replica)) continue;
          const checked = this.check(node, replica, history.recordAt<EndRecord>(rows.successAt.get(unit)));
          const [fault] = faultsOf(checked, standing.waiverOf(node, replica));
          if (fault) failing.set(node, fault);
          else history.record({ t: 'checked', ...graph.keyOf(node, replica), ...checked });
        }
      }
    }
    return failing;
  }

  private of(stage: Stage): readonly Requirement[] {
    return this.places.taskOf(stage).completeness?.require ?? [];
  }

  /** A digest of the checks, and of all that they read which can change while the instance's identity does not. */
  private keyOf(node: Node): number {
    const { graph, scopes } = this.places;
    const stage = graph.stageOf(node);
    const { key, readsUnit } = getOrCreate(this.stageKeys, stage, () => {
      const scope = scopes.of(this.places.taskOf(stage));
      const paths = this.of(stage).flatMap(({ check }) => check.references.map(({ path }) => path));
      const shared = paths.filter(([root]) => !PER_INSTANCE.has(root)).map((path) => readingAt(scope, path));
      const written = this.of(stage).map(({ name, check, warn }) => [name, check.source, warn]);
      const width = stage.replicas?.split ? 0 : stage.replicas?.suffixes.length;
      return {
        key: digestOf(JSON.stringify([written, shared, width])),
        readsUnit: paths.some(([root]) => root === 'unit'),
      };
    });
    return readsUnit ? foldText(key, stage.of.units.fieldOf(graph.unitOf(node), '*') ?? '') : key;
  }
}

/** A check that cannot be evaluated is not met. */
function outcomeOf({ check, warn }: Requirement, scope: Mapping): CheckOutcome {
  let error: string | undefined;
  try {
    const value = check.evaluate(scope);
    const isMet = typeof value === 'string' ? parseBoolean(value.trim()) : isTruthy(value);
    if (isMet) return { met: true };
    if (isMet === undefined) error = 'It gives text, not true or false.';
  } catch (problem) {
    if (!(problem instanceof RecipeError)) throw problem;
    error = problem.diagnostics[0]?.message;
  }
  const values = check.references
    .filter(({ path }) => path[0] !== 'env')
    .map(({ path }) => readingAt(scope, path))
    .flatMap(([name, text]) =>
      text === undefined ? [] : [[name, looksSecret(name, text) ? '(hidden)' : shortened(text, MOST_CHARACTERS)]],
    );
  const expression = check.source.replace(/^\s*\$\{\{|\}\}\s*$/g, '').replace(/\s+/g, ' ');
  return { met: false, warn: warn || undefined, check: expression.trim(), values: Object.fromEntries(values), error };
}

/** The name and the text of what a reference reads, as far as its path leads through mappings. */
function readingAt(scope: Mapping, path: Reference['path']): [name: string, text: string | undefined] {
  const keys: string[] = [];
  let value: Value | undefined = scope;
  try {
    for (const key of path) {
      if (key === null || !(value instanceof Mapping)) break;
      keys.push(key);
      value = value.get(key);
    }
    return [keys.join('.'), value === undefined ? undefined : toText(value)];
  } catch (error) {
    if (!(error instanceof RecipeError)) throw error;
    return [keys.join('.'), undefined];
  }
}
