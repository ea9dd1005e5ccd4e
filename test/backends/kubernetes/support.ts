import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { execa } from 'execa';
import { plain } from '../../sflow/support.ts';
import { requires } from '../../support/services.ts';
import { until } from '../../support/workspace.ts';

export const image = process.env.KUBE_LAB_IMAGE;

/** Options for a suite. Its tests mostly wait for the cluster, so they run side by side. */
export const onLab = () => ({ ...requires('kubernetes'), concurrency: 4 });

export async function kubectl(args, items?) {
  const input = items?.map((item) => JSON.stringify(item)).join('\n');
  return (await execa('kubectl', args, { input })).stdout;
}

export const object = (kind, name, rest = {}, apiVersion = 'v1') => ({ apiVersion, kind, metadata: { name }, ...rest });

/** A kind that takes any fields, as the lab has no controller that would bring its real definition. */
export async function defineKind(t, kind, group, version) {
  const name = `${kind.toLowerCase()}s.${group}`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: version, served: true, storage: true, schema }];
  const spec = { group, scope: 'Namespaced', names: { kind, plural: name.split('.')[0] }, versions };
  await kubectl(['apply', '-f', '-'], [object('CustomResourceDefinition', name, { spec }, 'apiextensions.k8s.io/v1')]);
  await kubectl(['wait', '--for=condition=Established', `crd/${name}`]);
  t.after(() => kubectl(['delete', 'crd', name]));
}

/**
 * A workspace with a recipe for a namespace of its own. `backend` and `operator` add to the default ones, `objects`
 * are made in the namespace, and the rest is as for `plain`.
 */
export async function onCluster(t, tasks, { backend = {}, operator = {}, objects = [], workflow, ...rest } = {}) {
  const namespace = `test-${randomBytes(4).toString('hex')}`;
  const here = (args, items?) => kubectl(['-n', namespace, ...args], items);
  // No pod is admitted before its service account exists.
  await here(
    ['apply', '--server-side', '-f', '-'],
    [object('Namespace', namespace), object('ServiceAccount', 'default'), ...objects],
  );
  // Nor before each quota has been reckoned.
  if (objects.some(({ kind }) => kind === 'ResourceQuota'))
    await here(['wait', '--for=jsonpath={.status.used}', 'quota', '--all']);
  const reservation = { placeholder_image: image, ...backend.reservation };
  const w = plain(t, tasks, {
    backends: { lab: { type: 'kubernetes', namespace, ...backend, reservation } },
    operators: { pod: { type: 'k8s', image, ...operator } },
    workflow: { operator: 'pod', ...workflow },
    ...rest,
  });
  const list = async (kinds, selector = 'spflow/allocation') =>
    JSON.parse(await here(['get', kinds, '-l', selector, '-o', 'json'])).items;
  const remains = async (kinds = 'pods,secrets,configmaps') =>
    (await list(kinds)).map(({ kind, metadata }) => `${kind}/${metadata.name}`);
  return Object.assign(w, {
    namespace,
    kubectl: here,
    list,
    remains,
    isClean: async (kinds?) => assert.deepEqual(await remains(kinds), []),
    /** Waits for the first pod of a task. */
    podOf: (task) =>
      slowly(async () =>
        (await list('pods')).find(({ metadata }) => metadata.annotations?.['spflow/instance'] === task),
      ),
  });
}

/** `until`, for a condition that costs a kubectl call. */
export function slowly(condition) {
  return until(
    async () => (await condition()) || new Promise((resolve) => setTimeout(resolve, 500)),
    String(condition),
  );
}

/** Waits until a run has printed something, and fails at once if it ends first. */
export function printed(run, pattern) {
  return until(() => {
    if (pattern.test(run.output())) return true;
    assert.equal(run.child.exitCode, null, run.output());
  }, String(pattern));
}

/** A script line that waits until `release` is called on its pod. */
export const HOLD = 'echo holding; until [ -e /tmp/go ]; do sleep 0.1; done';
export const release = (w, pod) => w.kubectl(['exec', pod.metadata.name, '--', 'touch', '/tmp/go']);
