import assert from 'node:assert/strict';
import { CheckedWorld } from './checked-world.ts';
import { Model } from './model.ts';
import { campaignOf } from './scenarios.ts';
import { demandOf, memoryJournal, outlineOf, policyOf, randomFrom } from './support.ts';

const MOST_EVENTS = 50_000;
const QUIET = { changes: [], failures: 0, losses: [], clean: true };

/** Plays a scenario's runs, then an undisturbed one, which must finish the campaign, then one that must do nothing. */
export function play(scenario) {
  const history = new History(scenario);
  try {
    for (const run of scenario.runs) history.run(run);
    if (history.run(QUIET).ending !== 'done') return;
    history.checkFinished();
    assert.equal(history.run(QUIET).started, 0, 'a finished campaign runs something');
  } catch (error) {
    error.message += `\n${history.describe()}`;
    error.stack = error.message;
    throw error;
  }
}

class History {
  journal = memoryJournal();
  /** By path, the record that a look at it would lead to. */
  purged = new Map();
  trace = [];
  everRoots = 5;
  /** It never shrinks, since a dropped unit counts until its list has been made again. */
  room = 0;

  constructor(scenario) {
    this.scenario = scenario;
    this.model = new Model(campaignOf(scenario), scenario);
    this.random = randomFrom(scenario.seed);
  }

  run({ changes, failures, losses, crashAfter, until, clean }) {
    const { model, journal, random, purged, trace } = this;
    const { cluster, budget } = this.scenario;
    for (const change of changes) this.change(change);
    this.readGivenLists();
    model.settled.clear();
    model.changed();
    const last = until === undefined ? undefined : model.tasks[until % model.tasks.length].name;
    const goalsOf = (graph) => last && [{ stage: graph.stageNamed(last) }];
    const demand = demandOf(outlineOf(model.kinds, model.tasks), journal.state, goalsOf);
    this.room = Math.max(this.room, model.roomForOneUnit());
    const diskBudget = budget && Math.ceil(budget * this.room);
    const node = { cpus: cluster.cpus, memory: cluster.cpus };
    const policy = policyOf(model.tasks, {
      ...cluster,
      nodes: cluster.hosts,
      node,
      fitsRequests: this.scenario.seed % 2 === 0,
      diskBudget,
      clean: clean || !!budget,
    });
    const note = (line) => trace.push(`  ${line}`);
    trace.push(`run, budget ${diskBudget}, until ${last}, clean ${policy.clean}`);
    const world = new CheckedWorld({ model, journal, demand, policy, cluster, random, purged, failures, note });
    world.isPartial = last !== undefined;
    for (const seconds of losses) world.simulation.after(seconds, () => world.loseSomething());

    const ending = world.simulation.run(crashAfter ?? MOST_EVENTS);
    if (crashAfter === undefined) assert.ok(ending, 'the run does not end');
    const excused = [
      world.hasFailures && 'failed',
      (world.hasLosses || world.hasFailures) && 'barren',
      // While lists are being made again, a mixture of old and new can need more than either.
      (budget < 1 || (this.hasEditedLister && model.hasLateNews)) && 'no_room',
    ];
    assert.ok([undefined, 'done', ...excused].includes(ending), `it ends as ${ending}`);
    world.leaveHosts();
    for (const { task, kind, unit, replica, identity } of [...journal.state.open.values()])
      journal.record({ t: 'end', task, kind, unit, replica, identity, failure: { cause: 'interrupted' } });
    if (ending === 'done' && !last) this.checkUpToDate();
    return { ending, started: world.started };
  }

  checkUpToDate() {
    const { model } = this;
    model.settled.clear();
    model.changed();
    for (const unitTask of model.nodes().filter(model.isTarget))
      assert.ok(model.isUpToDate(unitTask), `${model.keyOf(unitTask)} is left out of date`);
  }

  checkFinished() {
    const { model } = this;
    for (const unitTask of model.nodes()) {
      for (const { name } of unitTask.task.products.filter(({ life }) => life === 'final')) {
        for (const replica of model.replicasOf(unitTask))
          assert.equal(model.disk.get(`${model.keyOf(unitTask, replica)}/${name}`)?.digest, model.expected(unitTask));
      }
    }
    // A unit that left its list half-done keeps what it would need.
    const hasDropped = ({ name }) => this.journal.state.unitsOf(name).ids.some((id) => !model.unitsOf(name).has(id));
    if (model.kinds.filter(({ of }) => !of).some(hasDropped)) return;
    const left = [...model.disk].filter(([, { product }]) => product.life === 'temporary').map(([path]) => path);
    assert.deepEqual(left, [], 'temporary products are left');
  }

  change({ type, pick }) {
    const { model } = this;
    const among = (items) => items[pick % items.length];
    const task = among(type === 'recount' ? model.tasks.filter(({ split }) => split) : model.tasks);
    this.trace.push(`${type} ${task?.name}`);
    if (type === 'edit') this.hasEditedLister ||= model.kinds.some(({ listedBy }) => listedBy === task.name);
    if (type === 'edit') task.version++;
    else if (type === 'undo') task.version = Math.max(0, task.version - 1);
    else if (type === 'recount' && task) Object.assign(task, { replicas: 5 - task.replicas, mostReplicas: 3 });
    else if (type === 'force') this.renew(among(model.unitTasksOf(task)));
    else if (type.startsWith('purge')) this.purge(type === 'purge noticed');
    else if (type === 'append' || type === 'drop') {
      if (type === 'append') model.roots = [...model.roots, `1u${this.everRoots++}`];
      else if (model.roots.length > 1) model.roots = model.roots.filter((id) => id !== among(model.roots));
      if (model.listerOf('k1')) this.renew({ task: model.listerOf('k1'), unit: '' });
    }
  }

  renew(unitTask) {
    if (!unitTask) return;
    const { generations, keyOf } = this.model;
    const generation = (generations.get(keyOf(unitTask)) ?? 0) + 1;
    generations.set(keyOf(unitTask), generation);
    this.journal.record({
      t: 'generation',
      task: unitTask.task.name,
      kind: unitTask.task.kind,
      unit: unitTask.unit,
      generation,
    });
  }

  /** A plan looks at final products and at what is about to be read. What goes later is found by a reader's start. */
  purge(isNoticed) {
    for (const [path, { unitTask, replica, product }] of this.model.disk) {
      if (this.random() < 0.5) continue;
      this.trace.push(`  ${path}`);
      this.model.disk.delete(path);
      const { name, kind, replicas } = unitTask.task;
      const lost = {
        t: 'lost',
        task: name,
        kind,
        unit: unitTask.unit,
        replica: replicas && String(replica),
        product: product.name,
      };
      if (product.life === 'final') this.renew(unitTask);
      else if (isNoticed) this.journal.record(lost);
      else this.purged.set(path, lost);
    }
  }

  readGivenLists() {
    const { model } = this;
    for (const { name, of = '' } of model.kinds.filter(({ listedBy, factors }) => !listedBy && !factors)) {
      for (const parent of model.unitsOf(of).keys()) {
        const units = model.truthOf(name, parent);
        model.setList(name, parent, units);
        this.journal.record({ t: 'list', kind: name, parentKind: of, parent, units });
      }
    }
  }

  describe() {
    const { kinds, tasks, lists } = this.model;
    const flags = ['group', 'replicas', 'split', 'sequential', 'service', 'allowFailed', 'unitInputs', 'maxParallel'];
    const describeTask = (task) => [
      `${task.name} for each ${task.kind || '-'}, needs ${task.needs}, after ${task.after}, ${task.cpus} cpus`,
      ...flags.filter((flag) => task[flag]).map((flag) => `${flag} ${task[flag]}`),
      ...task.products.map(({ name, life, size, readers }) => `${name} ${life} ${size} for ${readers}`),
    ];
    return [
      JSON.stringify([
        kinds,
        [...lists].map(([key, units]) => `${key}: ${units.map(({ id }) => id)}`),
        this.scenario.cluster,
      ]),
      ...tasks.map((task) => describeTask(task).join('; ')),
      ...this.trace.slice(0, 300),
    ].join('\n');
  }
}
