import assert from 'node:assert/strict';
import { test } from 'node:test';
import { parse } from 'yaml';
import { meaningAndDefault, recipeReference, resolved, schema } from '../../scripts/recipe-reference.ts';
import { load } from '../recipe/support.ts';
import { read } from './pages.ts';

/** Every key of the format, with the part that declares it. */
function keysIn(part, path = []) {
  if (typeof part !== 'object' || part === null) return [];
  const own = Object.entries(part.properties ?? {}).map(([key, spec]) => ({ owner: part, key, spec, path }));
  return [...own, ...Object.entries(part).flatMap(([key, inner]) => keysIn(inner, [...path, key]))];
}
const keys = keysIn(schema);
const named = (list) => list.map(({ path, key }) => `${path[1] ?? ''}.${key}`);

/** A default that is one piece of code can be written into a recipe. */
const literalDefault = (spec) => /^`([^`]+)`$/.exec(meaningAndDefault(spec)[1])?.[1];

test('docs/reference.md is what `npm run docs` would write', () => {
  assert.equal(read('docs/reference.md'), recipeReference());
});

test('every key has a description', () => {
  assert.deepEqual(named(keys.filter(({ spec }) => !spec.description)), []);
});

test('every optional number, switch and choice states its default', () => {
  const needsDefault = ({ owner, key, spec }) =>
    /\/(word|integer|number|boolean|size|duration)$/.test(spec.$ref) || (spec.enum && owner !== schema)
      ? !owner.onceMerged?.required?.includes(key) && !spec.description.startsWith('Accepted from sflow')
      : false;
  assert.deepEqual(named(keys.filter(needsDefault).filter(({ spec }) => !meaningAndDefault(spec)[1])), []);
});

/** Has every mapping of the format that holds a key with a default, and as few keys as will load. */
const BARE = `
variables: { N: { value: 1 } }
artifacts: { DATA: { uri: "fs://." } }
storage: { results: { type: s3, bucket: results } }
backends:
  here: { type: local }
  cluster: { type: slurm }
  pool: { type: docker, image: box, hosts: [{ name: a, context: a }] }
  plugin:
    type: kubernetes
    compute_domain: {}
    reservation: {}
    volumes: [{ name: data, claim: data, mount_path: /data }]
  claims: { type: kubernetes, scheduling: dra, dra: {} }
operators:
  snake: { type: python }
  image: { type: apptainer, image: box.sif }
  box: { type: docker_run, image: box }
  pod: { type: k8s, image: box }
  world: { type: k8s_mpi, image: box, mpi: {} }
  bound: { type: k8s_mpi, image: box, mpi: { cpu_bind: core } }
campaign: { units: { item: { file: items.csv } } }
workflow:
  name: bare
  upload_all: { target: results }
  monitor: { scopes: { cpu: {}, gpu: {}, custom: { script: [x] } }, report: {} }
  tasks:
    service:
      script: [x]
      probes: { readiness: [{ tcp_port: { port: 80 } }, { log_watch: { regex_pattern: up } }] }
    work:
      script: [x]
      retries: { count: 1 }
      replicas: {}
      products: { out: { path: out } }
      probes: { completeness: { floors: { out: { glob: out } }, require: { fine: { check: '\${{ true }}' } } } }
      outputs: [{ pattern: "loss {loss:f}" }]
      result: { patterns: [{ name: n, regex: "(.)" }] }
      uploads: [{ target: results, from: out }]
    chunks: { script: [x], replicas: { split: 2 } }
    resumable: { script: [x], warn_signal: USR1, products: { saved: { path: saved, checkpoint: true } } }
    snake: { script: [x], operator: snake }
    image: { script: [x], operator: image }
    box: { script: [x], operator: box }
    pod: { script: [x], operator: pod, backend: plugin }
    world: { script: [x], operator: world, backend: claims }
    bound: { script: [x], operator: bound, backend: claims }
`;

/** Keys whose default holds only beside others, each with a test of the mapping that would hold it. */
const APPLIES = {
  // Giving it at all asks for binding.
  cpu_bind_cores_per_rank: (mpi) => 'cpu_bind' in mpi,
  warn_before: (task) => 'warn_signal' in task,
  early_cutoff: (task) => !task.probes?.readiness,
  allow_empty: (owner) => 'split' in owner || 'file' in owner,
};

/** The value with every literal default written out. Their parts are added to `spelt`. */
function withDefaults(value, part, spelt) {
  if (typeof value !== 'object') return value;
  let whole = resolved(part);
  if (whole.anyOf && !whole.properties) {
    const fits = (branch) => (Array.isArray(value) ? branch.items : branch.properties.type.const === value.type);
    whole = whole.anyOf.map(resolved).find(fits);
  }
  if (Array.isArray(value)) return value.map((item) => withDefaults(item, whole.items, spelt));
  const defaults = Object.entries(whole.properties ?? {}).filter(
    ([key, spec]) => literalDefault(spec) && !(key in value) && (APPLIES[key]?.(value) ?? true),
  );
  for (const [, spec] of defaults) spelt.add(spec);
  const partOf = (key) => whole.properties?.[key] ?? whole.additionalProperties;
  return Object.fromEntries([
    ...Object.entries(value).map(([key, inner]) => [key, withDefaults(inner, partOf(key), spelt)]),
    ...defaults.map(([key, spec]) => [key, parse(literalDefault(spec))]),
  ]);
}

/** What the loader makes of a recipe, less where each thing was written. */
function meaningOf(t, content) {
  const { recipe, scopes } = load(t, { 'recipe.yaml': content });
  const text = JSON.stringify(recipe, (key, value) => {
    if (['at', 'spec', 'warnings'].includes(key)) return undefined;
    if (value?.resolve) return value.resolve(scopes.of());
    return value instanceof Map ? [...value] : value;
  });
  return JSON.parse(text.replaceAll(recipe.workspaceDir, ''));
}

test('writing out every stated default changes nothing', (t) => {
  const spelt = new Set();
  const full = withDefaults(parse(BARE), schema, spelt);
  assert.deepEqual(named(keys.filter(({ spec }) => literalDefault(spec) && !spelt.has(spec))), [], 'not in BARE');
  assert.deepEqual(meaningOf(t, full), meaningOf(t, parse(BARE)));
});
