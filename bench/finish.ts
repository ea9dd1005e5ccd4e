// Journals a campaign as finished without running it, for sizes at which a real run would take an hour.
// usage: tsx bench/finish.ts [--fail TASK] [--seed N] [--pilot UNITS] RECIPE...
// Only checked products and the logs of failures are written. --seed draws uneven times and uses, and --pilot finishes
// only the lists and so many of the first units.

import { dirname } from 'node:path';
import { parseArgs } from 'node:util';
import { NO_FILES } from '../src/journal/named-files.ts';
import { isTarget } from '../src/plan/goals.ts';
import { observe } from '../src/plan/plan.ts';
import { Workflow } from '../src/plan/workflow.ts';
import { contentsOf } from '../src/products/contents.ts';
import { loadRecipe } from '../src/recipe/load.ts';
import { sitesOf } from '../src/run/attempt/stamping.ts';
import { rememberRun } from '../src/run/folders.ts';
import { runRecordOf, withJournal } from '../src/run/writing.ts';
import { makeSurvey, write } from './survey.js';
import { usesFrom } from './uses.js';

/** `--fail` fails one in this many of the task's units, and leaves out what waits for them. */
const FAIL_EVERY = 12;

const options = { fail: { type: 'string' }, seed: { type: 'string' }, pilot: { type: 'string' } } as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const uses = values.seed ? usesFrom(Number(values.seed)) : undefined;
const pilot = Number(values.pilot ?? 0);
const request = { cwd: process.cwd(), files: positionals };
const recipe = loadRecipe(request);
const { stateDir } = recipe.settings;

/** The pilot's tiles share no exposure with the others, so that none has to be made again. */
function listsOf(tiles) {
  const apart = [...makeSurvey(pilot).values()].map((ids) => ids.map((id) => `9${id}`));
  return [...apart, ...makeSurvey(tiles - pilot).values()];
}

await withJournal(stateDir, async (journal) => {
  const workflow = await Workflow.of(recipe, journal, stateDir);
  const { graph, identities, resolver } = workflow;
  await observe(workflow);
  const run = runRecordOf(request, recipe, journal);
  journal.record(run);
  let attempts = 0;
  const stuck = new Set();
  for (const stage of graph.stages) {
    const unitTasks = graph.unitTasksOf(stage);
    const lists = stage.lists.length > 0 ? listsOf(unitTasks.length) : [];
    for (const [index, unitTask] of unitTasks.entries()) {
      if (stuck.size > 0)
        graph.forEachDependency(unitTask, (dependency) => stuck.has(dependency) && stuck.add(unitTask));
      if (pilot > 0 && !isInPilot(stage, unitTask)) stuck.add(unitTask);
      if (stuck.has(unitTask)) continue;
      if (stage.name === values.fail && index % FAIL_EVERY === 0) stuck.add(unitTask);
      identities.settle(unitTask);
      const count = identities.widthOf(unitTask);
      const drawn = uses && stage.replicas?.split ? uses.cut(count) : undefined;
      const cut = {
        identity: identities.identityOf(unitTask),
        total: drawn?.total ?? 34_321,
        weights: resolver.taskOf(stage).replicas?.weights && drawn?.weights,
        count,
        reading: identities.readingOf(unitTask),
      };
      if (stage.replicas?.split) journal.record({ t: 'cut', ...graph.keyOf(unitTask), cut });
      for (const { name } of stage.lists) {
        const units = lists[index].map((id) => ({ id, name: `${id}p` }));
        journal.record({ t: 'list', kind: name, parentKind: stage.kind, parent: graph.keyOf(unitTask).unit, units });
      }
      for (let replica = 0; replica < count; replica++)
        await finish(unitTask, replica, `${run.id}-1.${++attempts}`, drawn?.weights[replica]);
      if (attempts % 1000 < count) journal.flush();
    }
  }
  journal.record({ t: 'finish', at: Date.now(), exitCode: stuck.size > 0 ? 1 : 0 });
  rememberRun(request.cwd, stateDir);

  function isInPilot(stage, unitTask) {
    const leadsToList = (one) => one.lists.length > 0 || one.dependents.some(({ from }) => leadsToList(from));
    return leadsToList(stage) || graph.related(stage.of, graph.unitOf(unitTask), graph.kinds[1])[0] < pilot;
  }

  async function finish(unitTask, replica, id, weight) {
    const task = resolver.taskOf(graph.stageOf(unitTask));
    const { products, floors } = graph.stageOf(unitTask);
    const shared = {
      ...graph.keyOf(unitTask, replica),
      at: Date.now(),
      identity: identities.instanceIdentity(unitTask, replica),
    };
    const [basis, sites, log] = [
      identities.basisOf(unitTask),
      resolver.sitesOf(graph.instance(unitTask, replica)),
      resolver.logOf(graph.instance(unitTask, replica)),
    ];
    journal.record({
      t: 'start',
      ...shared,
      read: { set: NO_FILES },
      id,
      host: 'localhost',
      attempt: 1,
      basis,
      sites,
      lastTry: true,
      log,
      logFrom: 0,
      cpus: (uses && task.resources.cpus) || 1,
    });
    if (stuck.has(unitTask)) {
      write(
        log,
        `${`reading ${shared.unit}: a line of a log, of about the usual length\n`.repeat(40)}ERROR: no stars\n`,
      );
      journal.record({ t: 'end', ...shared, exitCode: 1, failure: { cause: 'exit', message: 'exited with 1' } });
      return;
    }
    const outputs = workflow.outputs.products(graph.instance(unitTask, replica));
    const stage = graph.stageOf(unitTask);
    const checked = isTarget(stage) ? stage.checked.map((product) => stage.products[product].name) : [];
    const written = outputs.filter(({ name }) => checked.includes(name) || !stage.of.parent);
    const stamps = {};
    for (const { name, path } of outputs) {
      const isChecked = written.some((output) => output.name === name);
      const isFolder = outputs.some((other) => other.path.startsWith(`${path}/`));
      if (isChecked) write(isFolder ? `${path}/file` : path, '');
      // The others are not made, and get a stamp of the usual length.
      const made = isChecked && (await workflow.ownership.stamp(await contentsOf(path)));
      stamps[name] = made || { key: shared.identity, size: 0, time: shared.at, digest: shared.identity };
    }
    const counts =
      floors.length > 0 ? Object.fromEntries(floors.map(({ name, min }) => [name, { found: min, min }])) : undefined;
    journal.record({
      t: 'end',
      ...shared,
      exitCode: 0,
      seconds: 61.5,
      cpuSeconds: 60.25,
      ...uses?.of(task, task.resources, weight),
      floors: counts,
      checksKey: workflow.requirements.check(graph.instance(unitTask, replica), {}).checksKey,
      sites: sitesOf(written),
      stamps,
    });
    for (const [product, { name, life }] of products.entries()) {
      const path = resolver.productPath(graph.instance(unitTask, replica), product);
      if (life === 'temporary') {
        const aside = `${dirname(path)}/.spflow-trash-000000000000`;
        journal.record({
          t: 'reclaim',
          ...graph.keyOf(unitTask, replica),
          at: shared.at,
          product: name,
          path,
          aside,
          why: 'read',
        });
        journal.record({ t: 'swept', path: aside });
      }
    }
  }
});
