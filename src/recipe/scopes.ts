import { hash } from 'node:crypto';
import { join, resolve } from 'node:path';
import { expandHome } from '../common/files.ts';
import { lazyMapping, mappingOf, overlay, toText } from '../expression/index.ts';
import type { Mapping, Value } from '../expression/types.ts';
import { fail, RecipeError } from './diagnostics.ts';
import { type TaskVariables, type Viewpoint, variableNamed, variableNames } from './reach.ts';
import type { Artifact, ArtifactLocation, Backend, NodeAddress, Recipe, Surroundings, Variable } from './types.ts';

const MAX_CHAIN = 200;

type Declared = Pick<Recipe, 'name' | 'workspaceDir' | 'variables' | 'artifacts' | 'backends'>;

type Sweep = ReadonlyMap<string, Value>;
type Outcomes<Key, T> = Map<Key, { readonly value: T } | { readonly error: RecipeError }>;

/** The nodes that stand for a backend's until it is allocated. */
export function placeholderNodes(backend: Backend): NodeAddress[] {
  if (backend.type === 'docker' && backend.hosts.length > 0) return [...backend.hosts];
  return Array.from({ length: backend.nodes }, (_, index) => {
    const gpus = backend.gpusPerNode;
    if (backend.type === 'local' || backend.type === 'docker')
      return { name: index === 0 ? 'localhost' : `localhost-${index}`, address: '127.0.0.1', gpus };
    return { name: `${backend.name}-node${index}`, address: `0.0.${(index + 1) >> 8}.${(index + 1) & 255}`, gpus };
  });
}

/** The variables that one task and sweep see. Its own are evaluated apart, since they may read the sweep. */
interface Frame {
  readonly task?: TaskVariables;
  readonly sweep?: Sweep;
  readonly values: Outcomes<Variable, Value>;
  scope?: Mapping;
}

/** Evaluates variables and artifacts on first use, and remembers them. */
export class Scopes {
  private readonly shared: Frame = { values: new Map() };
  private readonly frames = new WeakMap<object, WeakMap<object, Frame>>();
  private readonly locations: Outcomes<Artifact, ArtifactLocation> = new Map();
  private readonly underway: (Variable | Artifact)[] = [];
  private readonly contexts: Readonly<Record<string, Value>>;

  constructor(
    private readonly recipe: Declared,
    private readonly surroundings: Surroundings,
  ) {
    const { nodesOf, frozenPath } = surroundings;
    this.contexts = {
      artifacts: byName(recipe.artifacts, (artifact) => {
        const { uri, path } = this.locate(artifact);
        return mappingOf({ uri, path: frozenPath?.(artifact) ?? path });
      }),
      backends: byName(recipe.backends, (backend) =>
        lazyMapping(
          () => ['name', 'nodes'],
          (key) => {
            if (key === 'nodes') return (nodesOf?.(backend) ?? placeholderNodes(backend)).map(nodeValue);
            return key === 'name' ? backend.name : undefined;
          },
        ),
      ),
      workflow: mappingOf({ name: recipe.name }),
      workspace: mappingOf({ dir: recipe.workspaceDir }),
      env: mappingOf(process.env),
    };
  }

  /** `variables`, their bare names, `artifacts`, `backends`, `workflow`, `workspace` and `env`. */
  of(task?: TaskVariables, sweep?: Sweep): Mapping {
    const frame = this.frame(task, sweep);
    frame.scope ??= this.scope({ level: 'task', task: frame.task }, frame);
    return frame.scope;
  }

  /** What backends and artifact URIs see: a top-level variable even where the workflow hides it. */
  topLevel(): Mapping {
    return this.scope({ level: 'top' }, this.shared);
  }

  /** A variable as a script's environment and the identity see it. */
  variableText(name: string, task?: TaskVariables): string {
    const value = (this.of(task).get('variables') as Mapping).get(name);
    return value === undefined ? fail(`There is no variable "${name}".`) : toText(value);
  }

  evaluate(variable: Variable, task?: TaskVariables, sweep?: Sweep): Value {
    const frame = variable.level === 'task' ? this.frame(task, sweep) : this.shared;
    return this.once(variable, frame.values, () =>
      variable.evaluate(this.scope({ level: variable.level, task, self: variable }, frame)),
    );
  }

  locate(artifact: Artifact): ArtifactLocation {
    return this.once(artifact, this.locations, () => {
      const uri = artifact.uri.render(this.topLevel());
      const [, prefix = '', rest = ''] = /^([a-z][a-z\d+.-]*):\/\/(.*)$/is.exec(uri) ?? [];
      const scheme = prefix.toLowerCase();
      const { workspaceDir } = this.recipe;
      if (scheme === 'fs' || scheme === 'file') {
        if (rest === '') fail(`The URI of artifact "${artifact.name}" has no path.`, artifact.uri.at);
        return {
          scheme,
          uri,
          path: resolve(artifact.content ? this.surroundings.runDir : workspaceDir, expandHome(rest)),
        };
      }
      if (scheme !== 'http' && scheme !== 'https') return { scheme, uri, path: uri };
      const digest = hash('sha256', uri).slice(0, 16);
      return { scheme, uri, path: join(workspaceDir, '.sflow_cache', 'artifacts', `http_${digest}`) };
    });
  }

  private frame(task?: TaskVariables, sweep?: Sweep): Frame {
    if (!task?.variables.size && !sweep?.size) return this.shared;
    const [taskKey, sweepKey] = [task?.variables ?? this, sweep?.size ? sweep : this];
    const bySweep = this.frames.get(taskKey) ?? new WeakMap<object, Frame>();
    const frame = bySweep.get(sweepKey) ?? { task, sweep, values: new Map() };
    this.frames.set(taskKey, bySweep.set(sweepKey, frame));
    return frame;
  }

  private scope(viewpoint: Viewpoint, { task, sweep }: Frame): Mapping {
    const named = (name: string): Variable | undefined => variableNamed(name, this.recipe, viewpoint);
    const get = (name: string): Value | undefined => {
      const variable = named(name);
      if (!variable) return undefined;
      const swept = variable === viewpoint.self?.hides ? undefined : sweep?.get(variable.name);
      return swept === undefined ? this.evaluate(variable, task, sweep) : swept;
    };
    const attributeOf = (name: string, attribute: string): Value | undefined => {
      if (attribute === 'domain') return named(name)?.domain;
      return attribute === 'value' ? get(name) : undefined;
    };
    const variables = lazyMapping(() => variableNames(this.recipe, viewpoint), get, attributeOf);
    return overlay(mappingOf({ ...this.contexts, variables }), variables);
  }

  /** Remembers a result or its failure, and names the loop when a value needs itself. */
  private once<Key extends Variable | Artifact, T>(key: Key, outcomes: Outcomes<Key, T>, compute: () => T): T {
    let outcome = outcomes.get(key);
    if (!outcome) {
      const start = this.underway.indexOf(key);
      if (start >= 0) {
        const loop = [...this.underway.slice(start), key].map(({ name }) => name);
        fail(`These values need each other in a cycle: ${loop.join(' -> ')}.`, key.at);
      }
      if (this.underway.length >= MAX_CHAIN)
        fail(`Variables refer to each other past the limit of ${MAX_CHAIN} in a chain.`, key.at);
      this.underway.push(key);
      try {
        outcome = { value: compute() };
      } catch (error) {
        if (!(error instanceof RecipeError)) throw error;
        outcome = { error };
      } finally {
        this.underway.pop();
      }
      outcomes.set(key, outcome);
    }
    if ('error' in outcome) throw outcome.error;
    return outcome.value;
  }
}

function byName<T extends { readonly name: string }>(members: readonly T[], convert: (member: T) => Value): Mapping {
  const index = new Map(members.map((member) => [member.name, member]));
  return lazyMapping(
    () => [...index.keys()],
    (name) => {
      const member = index.get(name);
      return member && convert(member);
    },
  );
}

export function nodeValue({ name, address, gpus }: NodeAddress, index: number): Value {
  return mappingOf({ name, ip_address: address, index, num_gpus: gpus ?? null });
}
