import { getOrCreate } from '../common/collections.ts';
import { digestOf, foldText } from '../common/digest.ts';
import { looksSecret } from '../common/secrets.ts';
import { shortened } from '../common/words.ts';
import {
  isNan,
  isTruthy,
  Mapping,
  mappingOf,
  overlay,
  type Reference,
  toText,
  type Value,
} from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { CheckOutcome, EndRecord, Verdict } from '../journal/records.ts';
import { faultsOf } from '../journal/shortfalls.ts';
import { ifEvaluable, RecipeError } from '../recipe/diagnostics.ts';
import { parseBoolean } from '../recipe/reader.ts';
import type { Requirement } from '../recipe/types.ts';
import type { Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import type { Resolver } from './resolver.ts';
import type { Stage } from './stages.ts';
import { resultsOf, type Values } from './values.ts';

const PER_INSTANCE = new Set<unknown>(['result', 'results', 'unit', 'replica']);
const MOST_CHARACTERS = 200;

type Checked = Pick<Verdict, 'checks' | 'checksKey'>;

/** Evaluates the checks of `require`, for a new attempt and for finished work. */
export class Requirements {
  private readonly stageKeys = new Map<Stage, { readonly key: number; readonly readsUnit: boolean }>();

  constructor(
    private readonly resolver: Resolver,
    private readonly identities: Identities,
    private readonly history: History,
    private readonly values: Values,
  ) {}

  /** `verdict` holds the attempt's own results. */
  check(instance: Instance, verdict: Verdict | undefined): Checked {
    const { unitTask, stage } = instance;
    const requirements = this.of(stage);
    const nans = this.resolver.recipe.settings.journalsResults ? nanWarningsOf(verdict) : undefined;
    if (requirements.length === 0) return nans ? { checks: nans } : {};
    const scope = overlay(mappingOf({ result: resultsOf(verdict) }), this.values.scopeOf(instance));
    return {
      checks: {
        ...nans,
        ...Object.fromEntries(requirements.map((requirement) => [requirement.name, outcomeOf(requirement, scope)])),
      },
      checksKey: this.keyOf(unitTask),
    };
  }

  /** Judges again the finished work whose checks have been edited. Gives the unit tasks that fail now, and why. */
  recheck(): Map<UnitTask, string> {
    const { identities, history } = this;
    const { graph } = identities;
    const failing = new Map<UnitTask, string>();
    for (const stage of graph.stages.filter(({ requires }) => requires)) {
      for (const unitTask of graph.unitTasksOf(stage)) {
        const key = this.keyOf(unitTask);
        for (const instance of graph.instancesOf(unitTask, identities)) {
          const { replica } = instance;
          if (instance.cell('checksKey') === key || !identities.isInstanceCurrent(unitTask, replica)) continue;
          if (instance.has(Flag.skipped)) continue;
          const checked = this.check(instance, history.recordAt<EndRecord>(instance.cell('successAt')));
          const [fault] = faultsOf(checked, identities.waiverOf(unitTask, replica));
          if (fault) failing.set(unitTask, fault);
          else history.record({ t: 'checked', ...instance.key, ...checked });
        }
      }
    }
    return failing;
  }

  private of(stage: Stage): readonly Requirement[] {
    return this.resolver.taskOf(stage).completeness?.require ?? [];
  }

  /** A digest of the checks, and of all that they read which can change while the instance's identity does not. */
  private keyOf(unitTask: UnitTask): number {
    const { graph, scopes } = this.resolver;
    const stage = graph.stageOf(unitTask);
    const { key, readsUnit } = getOrCreate(this.stageKeys, stage, () => {
      const scope = scopes.of(this.resolver.taskOf(stage));
      const paths = this.of(stage).flatMap(({ check }) => check.references.map(({ path }) => path));
      const shared = paths.filter(([root]) => !PER_INSTANCE.has(root)).map((path) => readingAt(scope, path));
      const written = this.of(stage).map(({ name, check, warn }) => [name, check.source, warn]);
      const width = stage.replicas?.split ? 0 : stage.replicas?.suffixes.length;
      return {
        key: digestOf(JSON.stringify([written, shared, width])),
        readsUnit: paths.some(([root]) => root === 'unit'),
      };
    });
    return readsUnit ? foldText(key, graph.fieldOf(stage.of, graph.unitOf(unitTask), '*') ?? '') : key;
  }
}

/** A result that is nan is a warning in every view, so that it cannot be picked as the best unnoticed. */
function nanWarningsOf({ results = {} }: Verdict = {}): Verdict['checks'] {
  const names = Object.keys(results).filter((name) => isNan(results[name]));
  const outcomeFor = (name: string): CheckOutcome => ({
    met: false,
    warn: true,
    isNan: true,
    check: `result.${name} is a number`,
    values: { [`result.${name}`]: 'nan' },
  });
  return names.length > 0
    ? Object.fromEntries(names.map((name) => [`${name} is not nan`, outcomeFor(name)]))
    : undefined;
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
  const text = ifEvaluable(() => {
    let value: Value | undefined = scope;
    for (const key of path) {
      if (key === null || !(value instanceof Mapping)) break;
      keys.push(key);
      value = value.get(key);
    }
    return value === undefined ? undefined : toText(value);
  });
  return [keys.join('.'), text];
}
