import fc from 'fast-check';

const upTo = (max, min = 0) => fc.integer({ min, max });
const sometimes = (odds) => upTo(odds - 1).map((roll) => roll === odds - 1);
const maybe = (arbitrary, odds) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: odds - 1 }, { arbitrary, weight: 1 });
const record = (fields) => fc.record(fields, { noNullPrototype: true });

const draftTask = record({
  level: fc.constantFrom(1, 1, 1, 2, 2, 3, 0),
  lists: fc.boolean(),
  side: maybe(upTo(11), 2),
  links: fc.array(record({ back: upTo(4), orderOnly: sometimes(5) }), { maxLength: 3 }),
  products: fc.array(
    record({
      life: fc.constantFrom('temporary', 'temporary', 'temporary', 'plain', 'final', 'local'),
      size: upTo(5, 1),
      skips: maybe(upTo(3), 4),
    }),
    { maxLength: 2 },
  ),
  role: fc.constantFrom('task', 'task', 'task', 'task', 'task', 'task', 'allowFailed', 'service'),
  joins: sometimes(3),
  replicas: maybe(record({ count: upTo(3, 2), way: fc.constantFrom('parallel', 'split', 'split', 'sequential') }), 4),
  unitInputs: sometimes(10),
  cpus: upTo(3, 1),
  memory: upTo(3),
  retries: upTo(2),
  maxParallel: maybe(upTo(2, 1), 6),
});

const change = fc.oneof(
  record({ type: fc.constantFrom('edit', 'undo', 'force', 'recount'), pick: upTo(99) }),
  record({ type: fc.constantFrom('append', 'drop'), pick: upTo(99) }),
  record({ type: fc.constantFrom('purge', 'purge noticed'), pick: upTo(99) }),
);

const run = record({
  changes: fc.array(change, { maxLength: 3 }),
  failures: fc.constantFrom(0, 0, 0.1, 0.3),
  losses: fc.array(upTo(60), { maxLength: 2 }),
  crashAfter: maybe(upTo(80), 3),
  until: maybe(upTo(99), 8),
  clean: sometimes(8).map((isDeferred) => !isDeferred),
});

/** A campaign, a cluster and a history of runs. Every value is valid, so that a failure shrinks well. */
export const scenarios = record({
  seed: upTo(1e6),
  levels: fc.array(
    sometimes(3).map((isGiven) => !isGiven),
    { minLength: 1, maxLength: 3 },
  ),
  roots: upTo(5, 1),
  /** Kinds beside the chain of levels: a second root `c`, crosses, pairs that name units, and siblings. */
  sides: maybe(record({ isListed: sometimes(3) }), 2),
  tasks: fc.array(draftTask, { minLength: 1, maxLength: 9, size: 'max' }),
  /** In what one root unit needs. */
  budget: fc.constantFrom(undefined, undefined, 1, 1, 1.5, 0.6),
  cluster: record({
    mode: fc.constantFrom('local', 'allocations', 'allocations', 'jobs'),
    hosts: upTo(3, 1),
    cpus: upTo(8, 3),
    allocations: upTo(3, 1),
    limit: maybe(upTo(200), 2),
  }),
  runs: fc.array(run, { maxLength: 4 }),
});

/** Each task may only name earlier ones, and a group is a stretch of them, so the recipe is one that spflow accepts. */
export function campaignOf({ levels, sides, tasks: drafts }) {
  const kindAt = (level) => (level === 0 ? '' : `k${level}`);
  const kinds = [];
  const addGivenKinds = () => {
    while (levels[kinds.length] === false) kinds.push({ name: kindAt(kinds.length + 1), of: kindAt(kinds.length) });
  };
  addGivenKinds();
  const beside = new Map();
  const sideOf = (level, side) => {
    const own = kindAt(level);
    const choices = [
      [{ name: 'c' }],
      [{ name: 'c' }, { name: `${own}+c`, factors: [own, 'c'] }],
      [{ name: 'c' }, { name: `${own}+c`, factors: [own, 'c'] }],
      [{ name: `p${level}`, refs: { first: own, second: own } }],
      [{ name: 's', of: 'k1' }, ...(level > 1 ? [{ name: `${own}+s`, factors: [own, 's'] }] : [])],
      [{ name: 'c' }, { name: 'k1+c', factors: ['k1', 'c'] }, { name: 'u', of: 'k1+c' }],
    ];
    const needed = choices[side % choices.length];
    for (const kind of needed) if (!beside.has(kind.name)) beside.set(kind.name, kind);
    return needed.at(-1).name;
  };
  const tasks = [];
  if (sides?.isListed) {
    beside.set('c', { name: 'c', listedBy: 'tc' });
    tasks.push({
      name: 'tc',
      kind: '',
      version: 0,
      needs: [],
      after: [],
      products: [],
      cpus: 1,
      memory: 0,
      timeout: 20,
    });
  }
  for (const [index, draft] of drafts.entries()) {
    const name = `t${index}`;
    const lists = draft.lists && kinds.length < levels.length;
    const allowFailed = draft.role === 'allowFailed' && !lists;
    const level = lists ? kinds.length : allowFailed ? 0 : Math.min(draft.level, kinds.length);
    const kind = sides && draft.side !== undefined && level > 0 && !lists ? sideOf(level, draft.side) : kindAt(level);
    const service = draft.role === 'service' && !lists && level <= 1 && kind === kindAt(level);
    const isRelated = (other) =>
      !kind || !other.kind || meet([...kinds, ...beside.values()], kind, other.kind).length > 0;
    const reach = ({ back }) =>
      [tasks.at(-1 - back) ?? []]
        .flat()
        .filter(isRelated)
        .map((other) => other.name);
    const linked = (orderOnly) => [
      ...new Set(draft.links.flatMap((link) => (link.orderOnly === orderOnly ? reach(link) : []))),
    ];
    const needs = linked(false);
    const replicas = lists || service ? undefined : draft.replicas;
    const task = {
      ...draft,
      name,
      kind,
      version: 0,
      needs,
      after: linked(true).filter((other) => !needs.includes(other)),
      service,
      allowFailed,
      replicas: replicas?.count,
      split: replicas?.way === 'split',
      sequential: replicas?.way === 'sequential',
      unitInputs: draft.unitInputs && level > 0,
      ...(service && { cpus: 0, memory: 0, products: [], maxParallel: undefined }),
      timeout: 20,
    };
    const before = tasks.at(-1);
    if (draft.joins && before?.kind === kind && [before, task].every((one) => !one.service && !one.allowFailed)) {
      before.group ??= before.name;
      task.group = before.group;
    }
    tasks.push(task);
    if (!lists) continue;
    kinds.push({ name: kindAt(level + 1), of: kindAt(level), listedBy: name });
    addGivenKinds();
  }
  for (const task of tasks) task.products = task.products.map((draft, index) => productOf(task, draft, index, tasks));
  return { kinds: [...kinds, ...beside.values()], tasks };
}

/** The kind and all that it lies under. */
export function kindsAbove(kinds, name) {
  const { of, refs = {}, factors = [] } = kinds.find((kind) => kind.name === name) ?? {};
  return name ? [name, ...[of, ...Object.values(refs), ...factors].flatMap((other) => kindsAbove(kinds, other))] : [];
}

/** The kinds that both are or lie under. */
export function meet(kinds, one, other) {
  return kindsAbove(kinds, one).filter((name) => kindsAbove(kinds, other).includes(name));
}

function productOf(task, { life, size, skips }, index, tasks) {
  const isLocal = life === 'local' && task.group !== undefined;
  const readers = tasks
    .filter(({ needs, group }) => needs.includes(task.name) && (!isLocal || group === task.group))
    .filter((_, at) => at !== skips)
    .map(({ name }) => name);
  const kept = life === 'local' && !isLocal ? 'temporary' : life;
  return { name: `p${index}`, life: kept === 'temporary' && readers.length === 0 ? 'plain' : kept, size, readers };
}
