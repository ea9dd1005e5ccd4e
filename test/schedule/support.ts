import { digestOf } from '../../src/common/digest.ts';
import { State } from '../../src/journal/state.ts';
import { Demand } from '../../src/plan/demand.ts';
import { Graph } from '../../src/plan/graph.ts';
import { Identities } from '../../src/plan/identities.ts';

/** Numbers in [0, 1) that follow from the seed. */
export function randomFrom(seed) {
  let count = 0;
  return () => digestOf(`${seed}/${count++}`) / 2 ** 52;
}

/** A journal that is only its state. */
export function memoryJournal() {
  const state = new State();
  let offset = 0;
  const record = (entry) => state.apply(entry, ++offset);
  const list = (kind, parentKind, parent, ids) =>
    record({ t: 'list', kind, parentKind, parent, units: ids.map((id) => ({ id })) });
  return { state, record, list };
}

export function outlineOf(kinds, tasks) {
  return {
    name: 'test',
    campaign: true,
    kinds: kinds.map((kind) => ({ of: '', ignore: [], ...kind })),
    tasks: tasks.map(({ name, kind = '', version = 0, needs = [], after = [], products = [], ...rest }) => ({
      name,
      kind,
      definition: digestOf(`${name} ${version}`),
      facts: {},
      unitFields: [],
      unitSets: {},
      unitInputs: rest.unitInputs ?? false,
      dependencies: [...needs, ...after].map((task) => ({ task, orderOnly: !needs.includes(task) })),
      allowFailed: rest.allowFailed ?? false,
      service: rest.service ?? false,
      group: rest.group,
      replicas: rest.replicas && {
        suffixes: Array.from({ length: rest.replicas }, (_, index) => String(index)),
        sequential: rest.sequential ?? false,
        split: rest.split ?? false,
      },
      products,
      floors: [],
    })),
  };
}

export function demandOf(outline, state, goalsOf = (_graph) => undefined) {
  const graph = new Graph(outline, state);
  const demand = new Demand(new Identities(graph), goalsOf(graph));
  demand.pull();
  return demand;
}

export function policyOf(tasks, { mode = 'local', nodes = 1, allocations = 1, node = undefined, ...rest } = {}) {
  const needs = new Map(
    tasks.map(({ name, cpus = 1, memory = 0, timeout, retries = 0, maxParallel, service }) => [
      name,
      {
        backend: service && mode === 'jobs' ? 'steps' : 'main',
        names: [],
        cpus,
        memory,
        gpus: 0,
        hostCount: 1,
        timeout,
        maxParallel,
        fittable: service ? undefined : { cpus: true, memory: true, timeout: mode === 'jobs' },
        retries: { count: retries, interval: retries - 1, backoff: 2 },
      },
    ]),
  );
  return {
    needsOf: (stage) => needs.get(stage.name),
    supplyOf: () => ({ nodes, mostAllocations: allocations, node, mayShrink: !tasks.some(({ service }) => service) }),
    keepGoing: true,
    clean: true,
    elastic: true,
    ...rest,
  };
}
