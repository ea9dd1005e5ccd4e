import { getOrCreate } from '../common/collections.ts';
import { hasEntry } from '../common/files.ts';
import {
  fromJson,
  inferScalar,
  lazyMapping,
  type Mapping,
  nonFiniteOf,
  overlay,
  type Value,
  withKnownSizes,
} from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, Verdict } from '../journal/records.ts';
import type { Instance } from './graph.ts';
import { inputEntriesOf, pathsIn } from './input-paths.ts';
import { areRelated, type Kind } from './kinds.ts';
import type { Resolver, UnitEntries } from './resolver.ts';
import type { Stage } from './stages.ts';

/** What one instance has under a name: `null` if it made no such thing, and nothing if the name is unknown. */
type Pick = (instance: Instance) => Value | undefined;

const CONTEXTS = ['units', 'results', 'products', 'inputs'];

/** What an instance's expressions read of its inputs, of related units, and of the tasks before it. */
export class Values {
  /** While `evaluate` runs, the instance and name of each product whose path has been read. */
  private pathsRead: Map<string, readonly [Instance, string]> | undefined;

  constructor(
    private readonly resolver: Resolver,
    private readonly history: History,
  ) {}

  /** Adds `units`, `results`, `inputs` and other tasks' `products` to the instance's own contexts. */
  scopeOf(instance: Instance): Mapping {
    const own = this.resolver.scopeOf(instance);
    const { of } = instance.stage;
    const values = lazyMapping(
      () => CONTEXTS,
      (key) => {
        if (key === 'unit') return of.parent && this.resolver.unitValue(of, instance.unit, this.yieldsFor(instance));
        if (key === 'units') return this.unitsValue(instance);
        if (key === 'inputs') return this.inputsValue(instance, own);
        if (key === 'results') return this.byTask(instance, key);
        return key === 'products' ? overlay(own.get(key) as Mapping, this.byTask(instance, key)) : undefined;
      },
    );
    return overlay(values, own);
  }

  /** For what is worked out before the instance starts, when the files that it weighs may have been reclaimed or purged. */
  evaluate<T>(instance: Instance, evaluate: (scope: Mapping) => T): T {
    this.pathsRead = new Map();
    try {
      return withKnownSizes(
        (path) => this.recordedSize(path),
        () => evaluate(this.scopeOf(instance)),
      );
    } finally {
      this.pathsRead = undefined;
    }
  }

  private recordedSize(path: string): number | undefined {
    const [maker, product] = this.pathsRead?.get(path) ?? [];
    if (maker && product) return this.verdictOf(maker)?.stamps?.[product]?.size;
    const stamp = hasEntry(path) ? undefined : this.history.state.files.get(path)?.stamp;
    return stamp ? Number.parseInt(stamp, 10) : undefined;
  }

  private inputsValue({ stage }: Instance, scope: Mapping): Mapping | undefined {
    const { recipe } = this.resolver;
    const { namedInputs } = this.resolver.taskOf(stage);
    const pathsOf = (name: string): Value | undefined => {
      const input = namedInputs?.get(name);
      if (!input) return undefined;
      const entries = input.texts.flatMap((text) => inputEntriesOf(recipe, text, scope));
      const paths = pathsIn(entries);
      const isList = input.isList || entries.length > 1 || entries.some(({ matches }) => matches);
      return isList ? paths : (paths[0] ?? null);
    };
    return namedInputs && lazyMapping(() => [...namedInputs.keys()], pathsOf);
  }

  private unitsValue(viewer: Instance): Mapping {
    const { graph } = this.resolver;
    const kinds = graph.kinds.filter((kind) => kind.parent && areRelated(kind, viewer.stage.of));
    return lazyMapping(
      () => kinds.map(({ name }) => name),
      (name) => {
        const kind = kinds.find((known) => known.name === name);
        const yields = this.yieldsFor(viewer);
        return (
          kind &&
          this.related(viewer.stage.of, viewer.unit, kind).map((unit) => this.resolver.unitValue(kind, unit, yields))
        );
      },
    );
  }

  /** Sorted by id, since the order in which units were met differs from run to run. */
  private related(from: Kind, unit: number, kind: Kind): number[] {
    return this.resolver.graph
      .related(from, unit, kind)
      .map((other) => ({ other, key: kind.units.keyOf(other) }))
      .sort((a, b) => (a.key < b.key ? -1 : 1))
      .map(({ other }) => other);
  }

  private byTask(viewer: Instance, what: 'products' | 'results'): Mapping {
    const { graph } = this.resolver;
    const isOwn = ({ of }: Stage): boolean => of === viewer.stage.of || of === graph.whole;
    return lazyMapping(
      () => (what === 'results' ? graph.declared.filter(isOwn).map(({ name }) => name) : []),
      (name) => {
        const stage = graph.stageNamed(name);
        if (!stage) return undefined;
        const units = this.related(viewer.stage.of, viewer.unit, stage.of);
        return this.yieldOf(viewer, what, stage, units, isOwn(stage));
      },
    );
  }

  /** A unit's `products` and `results`: of the instances that the viewer reads, those that belong with that unit. */
  private yieldsFor(viewer: Instance): UnitEntries {
    const { graph } = this.resolver;
    let seen: Map<Kind, ReadonlySet<number>> | undefined;
    const seenOf = (kind: Kind): ReadonlySet<number> => {
      seen ??= new Map();
      return getOrCreate(seen, kind, () => new Set(graph.related(viewer.stage.of, viewer.unit, kind)));
    };
    return (kind, unit, what) => {
      if ((what !== 'products' && what !== 'results') || kind === viewer.stage.of) return undefined;
      const ofTask = (name: string): Mapping | undefined => {
        const stage = graph.stageNamed(name);
        if (!stage || !areRelated(kind, stage.of)) return undefined;
        const units = this.related(kind, unit, stage.of).filter((other) => seenOf(stage.of).has(other));
        return this.yieldOf(viewer, what, stage, units, stage.of === kind || stage.of === graph.whole);
      };
      return lazyMapping(() => [], ofTask);
    };
  }

  /** One value on a single unit, or else a list, which leaves out what was skipped or not made. */
  private yieldOf(
    viewer: Instance,
    what: 'products' | 'results',
    stage: Stage,
    units: readonly number[],
    isSingle: boolean,
  ): Mapping {
    const { resolver } = this;
    const { graph, identities } = resolver;
    const leavesOutFailures = viewer.stage.allowFailed && stage.of !== graph.whole;
    const instances = units
      .map((unit) => graph.unitTask(stage, unit))
      .filter((unitTask) => !leavesOutFailures || identities.isCurrent(unitTask))
      .flatMap((unitTask) => graph.instancesOf(unitTask, resolver));
    const results = new Map<Instance, Mapping>();
    const resultsIn = (instance: Instance): Mapping =>
      getOrCreate(results, instance, () => resultsOf(this.verdictOf(instance)));
    const names = (): readonly string[] => {
      if (what === 'products') return stage.products.map(({ name }) => name);
      const first = instances.find((instance) => !instance.has(Flag.skipped));
      return first ? resultsIn(first).keys() : [];
    };
    return lazyMapping(names, (name) => {
      const pick: Pick =
        what === 'products' ? this.pathOf(stage, name, leavesOutFailures) : (instance) => resultsIn(instance).get(name);
      const made = instances.filter((instance) => !instance.has(Flag.skipped)).map(pick);
      if (made.includes(undefined)) return undefined;
      if (isSingle && !stage.replicas) return made[0] ?? null;
      return (what === 'products' ? made.filter((path) => path !== null) : made) as Value[];
    });
  }

  private pathOf({ products }: Stage, name: string, mayLack: boolean): Pick {
    const { resolver } = this;
    const product = products.findIndex((declared) => declared.name === name);
    return (instance) => {
      if (product < 0) return undefined;
      const isLost =
        mayLack && !this.pathsRead && !resolver.identities.isInPlace(instance.unitTask, instance.replica, product);
      if (isLost || instance.lacks(name)) return null;
      const path = resolver.productPath(instance, product);
      this.pathsRead?.set(path, [instance, name]);
      return path;
    };
  }

  private verdictOf(instance: Instance): EndRecord | undefined {
    return this.history.recordAt<EndRecord>(instance.cell('successAt'));
  }
}

/** One attempt's results, as expressions read them. */
export function resultsOf({ results = {}, resultTexts = {} }: Verdict = {}): Mapping {
  const resultOf = (name: string): Value | undefined => {
    if (!Object.hasOwn(results, name)) return undefined;
    const found = results[name];
    const typed =
      (typeof found === 'string' && nonFiniteOf(found)) ||
      inferScalar(Object.hasOwn(resultTexts, name) ? String(resultTexts[name]) : '');
    return typeof typed === 'string' ? fromJson(results[name]) : typed;
  };
  return lazyMapping(() => Object.keys(results), resultOf);
}
