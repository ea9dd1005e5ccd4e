import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { placeTasks } from '../../src/plan/placement/index.ts';
import { RecipeError } from '../../src/recipe/diagnostics.ts';

const at = { file: 'recipe.yaml', line: 7, column: 3, sourceLine: '' };

/** For each task, `NODES:GPUS` of each replica. */
function place([size, gpusPerNode], specs) {
  const tasks = Object.entries(specs).map(([name, { after = [], parallel, sequential, service, nodes, gpus }]) => ({
    name,
    backend: { name: 'cluster', nodes: size, gpusPerNode },
    dependencies: after.map((task) => ({ task })),
    readiness: service ? [{}] : [],
    replicas: (parallel ?? sequential) && {
      sequential: Boolean(sequential),
      suffixes: Array.from({ length: parallel ?? sequential }, (_, index) => String(index)),
    },
    resources: {
      at,
      nodes: nodes && { exclude: [], ...nodes },
      gpus: typeof gpus === 'number' ? { count: gpus } : gpus,
    },
  }));
  const placement = placeTasks({ tasks });
  const slotsOf = (task) => (task.replicas?.suffixes ?? ['']).map((_, replica) => placement.of(task, replica));
  return tasks.map((task) =>
    slotsOf(task)
      .map(({ nodes, gpus }) => `${nodes}:${gpus}`)
      .join(' '),
  );
}

const reserved = (releaseAfter, count = 1) => ({ count, releaseAfter });

for (const [rule, backend, tasks, expected] of [
  ['no resources means every node', [3], { a: {} }, ['0,1,2:']],
  ['indices address what exclude leaves', [4], { a: { nodes: { exclude: [0, -1], indices: [-1, 0] } } }, ['2,1:']],
  ['a node named twice is used once', [1], { a: { nodes: { indices: [0, -1] } } }, ['0:']],
  [
    'parallel replicas take successive nodes, sequential ones the first, and tasks overlap',
    [4],
    { a: { parallel: 2, nodes: { count: 2 } }, b: { sequential: 2, nodes: { count: 2 } } },
    ['0,1: 2,3:', '0,1: 0,1:'],
  ],
  ['indices are the pool of a count', [4], { a: { parallel: 2, nodes: { count: 1, indices: [3, 1] } } }, ['3: 1:']],
  [
    'GPUs go to the first node with room',
    [2, 4],
    { a: { parallel: 2, gpus: 3 }, b: { gpus: 1 } },
    ['0:0,1,2 1:0,1,2', '0:3'],
  ],
  ['many GPUs take wholly free nodes', [3, 2], { a: { gpus: 1 }, b: { gpus: 4 } }, ['0:0', '1,2:0,1']],
  ['chosen nodes share the count', [2, 4], { a: { nodes: { count: 2 }, gpus: 4 } }, ['0,1:0,1']],
  ['without gpus_per_node the replica index decides', [1], { a: { parallel: 2, gpus: 2 } }, ['0:0,1 0:2,3']],
  [
    'gpus.indices keep their order, and a count spans nodes',
    [3, 4],
    { a: { gpus: 1 }, b: { gpus: { indices: [2, 0], count: 4 } }, c: { gpus: { indices: [3] } }, d: { gpus: 2 } },
    ['0:0', '1,2:2,0', '0:3', '0:1,2'],
  ],
  [
    'the order is breadth first, replica by replica',
    [1, 8],
    { late: { after: ['b'], gpus: 1 }, a: { sequential: 3, service: true, gpus: 1 }, b: { service: true, gpus: 1 } },
    ['0:3', '0:0 0:2 0:4', '0:1'],
  ],
  [
    "an ancestor's GPUs are reused, however far up",
    [1, 2],
    { a: { sequential: 2, gpus: 1 }, other: { gpus: 1 }, b: { after: ['a'] }, c: { after: ['b'], gpus: 1 } },
    ['0:0 0:0', '0:1', '0:', '0:0'],
  ],
  [
    'a service gives up its GPUs only under task_ready',
    [1, 4],
    {
      a: { service: true, gpus: 1 },
      b: { service: true, gpus: reserved('task_completion') },
      c: { gpus: reserved('workflow_completion') },
      d: { service: true, gpus: reserved('task_ready') },
      e: { after: ['a', 'b', 'c', 'd'], gpus: 1 },
    },
    ['0:0', '0:1', '0:2', '0:3', '0:3'],
  ],
  [
    'a reserved node keeps out unrelated tasks that choose nodes',
    [2],
    {
      a: { nodes: reserved('task_completion') },
      b: { nodes: { count: 1 } },
      c: {},
      d: { after: ['a'], nodes: { count: 1 } },
    },
    ['0:', '1:', '0,1:', '0:'],
  ],
]) {
  test(rule, () => assert.deepEqual(place(backend, tasks), expected));
}

for (const [backend, tasks, message] of [
  [[2], { a: { nodes: { indices: [2] } } }, /has 2 in nodes.indices.* use -2 to 1/],
  [[1], { a: { nodes: { exclude: [0] } } }, /excludes every node/],
  [
    [3],
    { a: { parallel: 2, nodes: { count: 2 } } },
    /"a_1" .* needs 2 nodes, and the parallel replicas before it take 2/,
  ],
  [[2, 4], { a: { gpus: 6 } }, /a multiple of 4/],
  [[2, 4], { a: { nodes: { count: 2 }, gpus: 3 } }, /cannot share evenly/],
  [[2, 4], { a: { nodes: { indices: [0] }, gpus: 8 } }, /8 GPUs on 1 node/],
  [[1, 0], { a: { gpus: 1 } }, /gpus_per_node: 0/],
  [[1, 4], { a: { gpus: { indices: [4] } } }, /count from 0/],
  [[2, 4], { a: { gpus: { indices: [0, 1], count: 3 } } }, /must be a multiple of 2/],
  [[2, 4], { a: { gpus: 1 }, b: { nodes: { count: 2 }, gpus: 2 } }, /begin at 1 on node 0 and at 0 on node 1/],
  [
    [1],
    { a: { nodes: reserved('workflow_completion') }, b: { nodes: { indices: [0] } } },
    /node 0: held by a, which has/,
  ],
]) {
  test(`refused: ${message.source}`, () => assert.throws(() => place(backend, tasks), { message }));
}

test('a misfit shows who holds what, and why', () => {
  const tasks = {
    server: { service: true, gpus: 2 },
    train: { gpus: 1 },
    bench: { after: ['server'], parallel: 2, gpus: 1 },
  };
  const message = [
    'recipe.yaml:7:3: Task "bench_1" does not fit on backend "cluster" (1 node with 4 GPUs): it needs a free GPU on 1 node.',
    '  node 0, GPU 0,1: held by server, a service that runs on once it is ready (release_after: task_ready would share it)',
    '  node 0, GPU 2: held by train, which may run at the same time, as bench does not depend on it',
    '  node 0, GPU 3: held by bench_0, a parallel replica',
  ].join('\n');
  assert.throws(() => place([1, 4], tasks), { constructor: RecipeError, message });
});

test('replicas that can run at once never share a GPU', () => {
  const spec = fc.record({
    links: fc.array(fc.nat(), { maxLength: 3 }),
    policy: fc.constantFrom('parallel', 'sequential'),
    count: fc.integer({ min: 1, max: 3 }),
    service: fc.boolean(),
    gpus: fc.constantFrom(1, 2, 3, 8, { indices: [3, 1] }),
  });
  const property = fc.property(fc.array(spec, { maxLength: 45, size: 'max' }), (drawn) => {
    const specs = drawn.map(({ links, policy, count, service, gpus }, index) => {
      const after = [...new Set(index > 0 ? links.map((link) => String(link % index)) : [])];
      return { after, [policy]: count, service, gpus };
    });
    const upstream = [];
    for (const { after } of specs) upstream.push(new Set(after.flatMap((name) => [Number(name), ...upstream[name]])));
    const users = new Map();
    for (const [task, slots] of place([300, 4], specs).entries()) {
      for (const [nodes, gpus] of slots.split(' ').map((slot) => slot.split(':').map((list) => list.split(',')))) {
        for (const device of nodes.flatMap((node) => gpus.map((gpu) => `${node}/${gpu}`))) {
          for (const earlier of users.get(device) ?? []) {
            assert.ok(
              !specs[earlier].service && (earlier === task ? specs[task].sequential : upstream[task].has(earlier)),
            );
          }
          users.set(device, [...(users.get(device) ?? []), task]);
        }
      }
    }
  });
  fc.assert(property, { seed: 1 });
});
