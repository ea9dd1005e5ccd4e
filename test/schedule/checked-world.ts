import assert from 'node:assert/strict';
import { sum } from '../../src/common/collections.ts';
import { Simulation } from '../../src/forecast/simulation.ts';

/** One run's cluster and disk. It holds every action of the scheduler against the model. */
export class CheckedWorld {
  started = 0;
  /** Something failed or was lost, or an input turned out to be purged. */
  isDisturbed = false;
  hasFailures = false;
  #running = new Map();
  #serving = new Set();
  #allocations = new Map();
  #booked = new Set();
  #readByAll = new Set();

  constructor(settings) {
    Object.assign(this, settings);
    this.record = this.journal.record;
    this.graph = this.demand.graph;
    this.simulation = new Simulation(this.demand, this.policy, this);
    // A budget that is lowered cannot hold at once.
    this.mostBytes = Math.max(this.policy.diskBudget ?? Infinity, this.simulation.scheduler.store.bytes);
  }

  housekeepingSeconds = () => this.random();

  allocate(backend, nodes) {
    const { cpus, hosts, limit } = this.cluster;
    const mode = backend === 'steps' ? 'allocations' : this.cluster.mode;
    const host = { cpus, memory: cpus };
    const capacity =
      mode === 'jobs'
        ? { hosts: [host], mostJobs: hosts * 2 }
        : { hosts: Array(nodes).fill(host), renewable: mode === 'allocations' };
    this.#allocations.set(this.asked, { ...capacity, backend });
    // The shortest limit holds the longest group.
    const least = 30 + 20 * sum(this.model.tasks.map(({ group, replicas = 1 }) => (group ? replicas : 0)));
    const seconds = mode === 'allocations' && limit !== undefined ? least + limit : undefined;
    return { capacity, wait: this.random() * 15, seconds };
  }

  loseSomething() {
    const [id, capacity] = [...this.#allocations].at(-1) ?? [];
    if (!capacity?.renewable) return;
    const host = Math.floor(this.random() * (capacity.hosts.length + 1));
    this.note(`lose host ${host} of allocation ${id}`);
    this.isDisturbed = this.hasLosses = true;
    this.simulation.lose(id, host < capacity.hosts.length ? host : undefined);
  }

  listOf(kind, parent) {
    const { model } = this;
    const id = kind.parent.units.ids[parent];
    model.setList(kind.name, id, model.truthOf(kind.name, id));
    model.changed();
    return model.truthOf(kind.name, id);
  }

  totalOf(number) {
    const { model } = this;
    const unitTask = this.#nodeOf(number);
    const keyOf = (one) => model.keyOf(one);
    const total = 2 + (model.expected(unitTask) % 3);
    // A restore cuts a split anew under the same identity, so what was gathered from it stands meanwhile.
    for (const gather of model.isUpToDate(unitTask) ? model.nodes() : []) {
      const isOnIt = gather.task.allowFailed && model.sourcesOf(gather).map(keyOf).includes(keyOf(unitTask));
      if (isOnIt && model.isUpToDate(gather)) model.settled.set(keyOf(gather), model.expected(gather));
    }
    for (const [path, file] of model.disk)
      if (model.keyOf(file.unitTask) === model.keyOf(unitTask)) model.disk.delete(path);
    for (const replica of [0, 1, 2, 3]) model.made.delete(model.keyOf(unitTask, replica));
    model.widths.set(model.keyOf(unitTask), Math.min(total, unitTask.task.replicas));
    model.changed();
    return total;
  }

  acting(action) {
    const { unitTask, replica } = action.attempt ?? action;
    this.note(
      `${action.type} ${unitTask ? this.graph.nameOf(unitTask, replica) : (action.allocation ?? action.ending ?? '')} ${action.why ?? ''}`,
    );
    if (action.type === 'reclaim') this.#reclaim(action);
    if (action.type === 'release_group') this.leaveHosts(action.groupGrant);
    if (action.type === 'cut') this.#checkCut(this.#nodeOf(unitTask));
    if (action.type === 'finish') assert.equal(this.#running.size + this.#booked.size, 0, 'it finished too soon');
    if (action.type === 'acquire') {
      const held = [...this.#allocations.values()].filter(({ backend }) => backend === action.backend);
      assert.ok(held.length < this.cluster.allocations, 'too many allocations');
      this.asked = action.allocation;
    }
    if (action.type === 'release') this.#allocations.delete(action.allocation);
    for (const { allocation, grant } of action.type === 'shrink' ? this.#running.keys() : []) {
      const isGivenBack = allocation === action.allocation && grant.hosts.some((host) => action.hosts.includes(host));
      assert.ok(!isGivenBack, 'a host is given back while it is in use');
    }
  }

  resultOf(attempt) {
    const { model, random } = this;
    const unitTask = this.#nodeOf(attempt.unitTask);
    const instance = model.keyOf(unitTask, attempt.replica);
    const all = model.sourcesOf(unitTask);
    for (const source of all) this.#allowForFailedRestores(source);
    const isInPlace = (source) =>
      model.filesRead(unitTask, source).every(({ path }) => this.#holds(path, source) || this.purged.has(path));
    const sources = all.filter(
      (source) => !unitTask.task.allowFailed || (model.isUpToDate(source) && isInPlace(source)),
    );
    if (sources.length < all.length) assert.ok(this.hasFailures, `${instance} did not wait for all that could succeed`);
    if (this.#findsPurged(unitTask, sources)) return 'unread';
    this.#checkInputs(attempt, unitTask, sources);
    const digest = model.digestOf(unitTask, sources);
    if (model.made.get(instance) === digest && !unitTask.task.service) this.#checkRestore(unitTask, instance);

    this.started++;
    this.#running.set(attempt, { unitTask, instance, digest, sources });
    if (attempt.groupGrant) this.#booked.add(attempt.groupGrant);
    this.#checkCapacity(attempt, unitTask);
    const before = model.temporaryBytes;
    this.#write(attempt, undefined);
    if (model.temporaryBytes > before)
      assert.ok(model.temporaryBytes <= this.mostBytes, `${instance} breaks the budget`);
    const causes = ['exit', 'exit', 'memory', 'timeout', 'lost'];
    const failure = random() < this.failures ? causes[Math.floor(random() * causes.length)] : undefined;
    if (failure) this.hasFailures = true;
    return { seconds: 1 + random() * 15, failure, cpuSeconds: 0.1, peakMemory: 1 };
  }

  ended(attempt, outcome) {
    const { model } = this;
    const { unitTask, instance, digest } = this.#running.get(attempt);
    this.note(`${outcome} ${instance}`);
    if (outcome === 'ready' || outcome === 'succeeded') {
      model.made.set(instance, digest);
      if (unitTask.task.allowFailed) model.settled.set(model.keyOf(unitTask), digest);
      this.#write(attempt, digest);
    } else if (outcome !== 'interrupted') {
      this.isDisturbed = true;
      if (unitTask.task.service) this.hasFailures = true;
    }
    if (outcome === 'ready') this.#serving.add(instance);
    else this.#serving.delete(instance);
    if (outcome !== 'ready') this.#running.delete(attempt);
  }

  /** Without a group's grant, all of them. */
  leaveHosts(groupGrant) {
    const { disk } = this.model;
    this.#booked.delete(groupGrant);
    for (const [path, file] of disk)
      if (file.product.life === 'local' && (!groupGrant || file.groupGrant === groupGrant)) disk.delete(path);
  }

  #nodeOf(number) {
    const { task, unit } = this.graph.keyOf(number);
    return { task: this.model.taskNamed(task), unit };
  }

  #holds(path, source) {
    return this.model.disk.get(path)?.digest === this.model.expected(source);
  }

  /** Without a digest, what an unfinished attempt leaves. A final product is put back then. */
  #write(attempt, digest) {
    const { unitTask, instance } = this.#running.get(attempt);
    for (const product of unitTask.task.products.filter(({ life }) => digest || life !== 'final')) {
      const { replica, groupGrant } = attempt;
      this.model.disk.set(`${instance}/${product.name}`, { unitTask, replica, product, digest, groupGrant });
      this.purged.delete(`${instance}/${product.name}`);
    }
    this.model.changed();
  }

  /** A gather that could not have an input restored may find that its last result stands. */
  #allowForFailedRestores(gather) {
    const { model } = this;
    if (!gather.task.allowFailed || !this.hasFailures || model.isUpToDate(gather)) return;
    const isWhole = (source) => model.filesRead(gather, source).every(({ path }) => this.#holds(path, source));
    const sources = model.sourcesOf(gather).filter((source) => model.isUpToDate(source) && isWhole(source));
    model.settled.set(model.keyOf(gather), model.digestOf(gather, sources));
    model.changed();
  }

  #findsPurged(unitTask, sources) {
    const gone = sources
      .flatMap((source) => this.model.filesRead(unitTask, source))
      .filter(({ path }) => this.purged.has(path));
    for (const { path } of gone) this.record(this.purged.get(path));
    if (gone.length > 0) this.isDisturbed = true;
    return gone.length > 0;
  }

  #checkInputs(attempt, unitTask, sources) {
    const { model } = this;
    const name = model.keyOf(unitTask, attempt.replica);
    const ordered = unitTask.task.allowFailed
      ? []
      : unitTask.task.after.flatMap((task) => model.related(unitTask, model.taskNamed(task)));
    for (const source of [...sources, ...ordered]) {
      assert.ok(model.isUpToDate(source), `${name} starts before ${model.keyOf(source)} is up to date`);
      if (source.task.service && !this.isDisturbed)
        assert.ok(this.#serving.has(model.keyOf(source, 0)), `${name} starts without its service`);
      for (const { path, product } of model.filesRead(unitTask, source)) {
        assert.ok(this.#holds(path, source), `${name} starts without ${path}`);
        if (product.life === 'local') assert.equal(model.disk.get(path).groupGrant, attempt.groupGrant);
      }
    }
    if (unitTask.task.sequential && attempt.replica > 0)
      assert.equal(
        model.made.get(model.keyOf(unitTask, attempt.replica - 1)),
        model.digestOf(unitTask, sources),
        `${name} is out of turn`,
      );
    for (const other of this.#running.values()) assert.notEqual(other.instance, name, `${name} runs twice at once`);
    for (const { name: product, life } of unitTask.task.products)
      if (life !== 'final') this.#checkUnread(`${name}/${product}`);
  }

  #checkUnread(path) {
    for (const { unitTask, instance, sources } of this.#running.values()) {
      const files = unitTask.task.service ? [] : sources.flatMap((source) => this.model.filesRead(unitTask, source));
      assert.ok(!files.some((file) => file.path === path), `${path} is removed while ${instance} reads it`);
    }
  }

  #checkRestore(unitTask, instance) {
    const paths = unitTask.task.products.map(({ name }) => `${instance}/${name}`);
    assert.ok(
      paths.some((path) => !this.#holds(path, unitTask)),
      `${instance} runs again, current and whole`,
    );
    const isSteady = !this.isDisturbed && this.policy.diskBudget === undefined && !this.model.hasLateNews;
    const gone = paths.filter((path) => !this.#holds(path, unitTask));
    if (isSteady) assert.ok(!gone.every((path) => this.#readByAll.has(path)), `${gone} was reclaimed too soon`);
  }

  #checkCut(unitTask) {
    for (const [path, file] of this.model.disk)
      if (this.model.keyOf(file.unitTask) === this.model.keyOf(unitTask)) this.#checkUnread(path);
  }

  #checkCapacity({ allocation, grant, fittedFrom }, { task }) {
    const capacity = this.#allocations.get(allocation);
    assert.ok(capacity, 'it starts in an allocation that was given back');
    assert.ok(fittedFrom || (grant.cpus >= task.cpus && grant.memory >= task.memory), 'it gets less than it asks for');
    const attempts = [...this.#running.keys()].filter((attempt) => attempt.allocation === allocation);
    const mine = [...this.#running.values()].filter(({ unitTask }) => unitTask.task === task);
    assert.ok(mine.length <= (task.maxParallel ?? Infinity), `too many of ${task.name} at once`);
    const jobs = new Set(attempts.map((attempt) => attempt.groupGrant ?? attempt));
    assert.ok(jobs.size <= (capacity.mostJobs ?? Infinity), 'too many jobs');
    for (const resource of ['cpus', 'memory']) {
      const used = (users) => sum(users.map((user) => user.grant[resource]));
      for (const groupGrant of this.#booked)
        assert.ok(used(attempts.filter((attempt) => attempt.groupGrant === groupGrant)) <= groupGrant.grant[resource]);
      const onHost = [...jobs].filter((job) => job.grant.hosts[0] === grant.hosts[0]);
      if (!capacity.mostJobs)
        assert.ok(used(onHost) <= capacity.hosts[grant.hosts[0]][resource], `too few ${resource}`);
    }
  }

  #reclaim({ unitTask: number, replica, product: index, why }) {
    const { model } = this;
    const unitTask = this.#nodeOf(number);
    const product = unitTask.task.products[index];
    const path = `${model.keyOf(unitTask, replica)}/${product.name}`;
    assert.equal(product.life, 'temporary');
    assert.ok(why !== 'read' || this.policy.clean, 'it cleans under --no-clean');
    assert.ok(why !== 'room' || this.policy.diskBudget !== undefined, 'it makes room without a budget');
    for (const { instance } of this.#running.values())
      assert.notEqual(instance, model.keyOf(unitTask, replica), `${path} is removed while it is being made`);
    this.#checkUnread(path);
    if (why === 'read' && this.#holds(path, unitTask)) {
      this.#readByAll.add(path);
      for (const reader of product.readers.flatMap((name) => model.related(unitTask, model.taskNamed(name)))) {
        const isActive = model.unitTasksOf(reader.task).some(({ unit }) => unit === reader.unit);
        if (
          isActive &&
          !this.hasFailures &&
          !this.isPartial &&
          model.unitTasksOf(unitTask.task).some(({ unit }) => unit === unitTask.unit)
        )
          assert.ok(model.isUpToDate(reader), `${path} is reclaimed before ${model.keyOf(reader)} has read it`);
      }
    }
    model.disk.delete(path);
    this.purged.delete(path);
  }
}
