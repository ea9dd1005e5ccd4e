// What `shell` and `audit` share: finding the instance, bringing back what it reads, and a trial of its script.
import { batchSystem, traitsOf } from '../backends/index.ts';
import { ExitCode, STOPPING_SIGNALS, UserError } from '../common/errors.ts';
import { hasEntry, isWithin } from '../common/files.ts';
import { remark } from '../common/print.ts';
import { someOf } from '../common/words.ts';
import { History } from '../journal/history.ts';
import { needsOwnStep } from '../operators/index.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';
import { beginTrial, endTrial } from '../products/trial.ts';
import { readWorkflow, withLease } from '../run/beside.ts';
import { attemptByHand, placeholderAllocation } from '../run/launch/preview.ts';
import { type CampaignOptions, type Located, locate, withRecipe } from '../run/locate.ts';
import { checkedFor } from '../run/preconditions.ts';
import type { Question } from '../run/questions.ts';
import { type Caller, carryOut } from '../run/run.ts';
import { endLeftoverProcesses } from '../runner/records.ts';
import { runDisplay } from '../views/run-display.ts';
import { contextByHand, grantFor, isSkipped, isUncut } from './by-hand.ts';
import { narrowedTo, type PlaceRequest } from './place.ts';
import { Session } from './session.ts';
import { chooseInstance, findAgain, groupMembersBefore, missingReads } from './subject.ts';

export interface EnterOptions extends CampaignOptions, PlaceRequest {
  readonly restore?: boolean;
  readonly yes?: boolean;
}

/** What the command line gives. */
export interface Host extends Omit<Caller, 'displayFor'> {
  /** Throws if launches of this workflow are forbidden here. */
  checkLaunch(name: string): Promise<void>;
}

/** An instance whose shell can be opened. */
export interface Entry {
  readonly located: Required<Located>;
  readonly workflow: Workflow;
  readonly instance: Instance;
  /** What it reads and does not have. */
  readonly missing: readonly string[];
}

export async function enter(selector: string, options: EnterOptions, host: Host): Promise<Entry> {
  const found = await locate(options);
  const history = new History(found.stateDir);
  const located = await withRecipe(found, history, options);
  // A plain recipe's scripts start where spflow was started.
  if (hasEntry(located.request.cwd)) process.chdir(located.request.cwd);
  const isGiven = (name: string): boolean => located.request.set?.some((one) => one.startsWith(`${name}=`)) === true;
  const lacking = history.state.run?.withheld.filter((name) => !isGiven(name)) ?? [];
  if (lacking.length > 0)
    remark(
      `warning: the last run set the secret ${lacking.join(', ')}, which is not stored. Give it again with --set.`,
    );

  let workflow = await readWorkflow(located, history);
  let instance = chooseInstance(workflow, selector);
  await checkPlace(workflow, instance, options, host);
  const members = (): Instance[] => [...groupMembersBefore(workflow, instance), instance];
  let missing = await missingReads(workflow, members());
  if (missing.length > 0 && options.restore) {
    await restore(located, members(), options, host);
    workflow = await readWorkflow(located);
    instance = findAgain(workflow, instance);
    missing = await missingReads(workflow, members());
  }
  const services = instance.stage.links.flatMap(({ to }) => (to.service ? to.name : []));
  if (services.length > 0) remark(`warning: it needs the service ${someOf(services)}, which only a run starts.`);
  return { located, workflow, instance, missing };
}

async function checkPlace(workflow: Workflow, instance: Instance, options: EnterOptions, host: Host): Promise<void> {
  const { recipe, resolver } = workflow;
  const task = resolver.taskOf(instance.stage);
  const { batch } = traitsOf(task.backend);
  if (task.operator.type.startsWith('k8s'))
    throw new UserError(`${instance.name} runs in a pod, which only a run starts. "spflow show" prints its script.`);
  if (options.time && !options.allocate) throw new UserError('--time belongs with --allocate. Give both.');
  if (options.allocate && !batch)
    throw new UserError(
      `${instance.name} runs on backend "${task.backend.name}", which has no queue. Leave out --allocate.`,
    );
  if (!batch) return;
  const grant = grantFor(workflow, instance);
  if (options.allocate) {
    await host.checkLaunch(recipe.name);
    const warnings = await host.sitePolicyOn(narrowedTo(recipe, task, grant, options.time));
    return ask(
      warnings.map((text) => ({ about: 'policy', text })),
      options,
      host,
    );
  }
  const { number } = attemptByHand(instance, grant);
  const scope = contextByHand(workflow, resolver, placeholderAllocation(task)).scopeOf(instance, {
    attempt: number,
    cpus: grant.cpus,
  });
  if (grant.hosts.length > 1 || needsOwnStep(task.operator.resolve(scope)))
    throw new UserError(`${instance.name} can only run as a ${batchSystem().name} step. Add --allocate.`);
  remark(`This is on this machine. With --allocate it is on a ${batchSystem().name} node, with the task's resources.`);
}

async function ask(questions: readonly Question[], { yes }: EnterOptions, { confirm }: Host): Promise<void> {
  if (questions.length > 0 && !yes) await confirm(questions);
}

/** A real run of what the instances read. It reclaims nothing, and leaves that to the next. */
async function restore(
  { request, runDir, stateDir }: Required<Located>,
  instances: readonly Instance[],
  { yes }: EnterOptions,
  host: Host,
): Promise<void> {
  const options = { clean: false, yes, readsOf: instances.map(({ key }) => key) };
  const whole = await checkedFor(request, options);
  // Whoever is told that a run has ended would take this one for the campaign's.
  const checked = { ...whole, recipe: { ...whole.recipe, onFinish: undefined } };
  await host.checkLaunch(checked.recipe.name);
  const exitCode = await carryOut(request, checked, { runDir, stateDir }, options, {
    ...host,
    displayFor(proposal, journal) {
      const display = runDisplay(proposal, journal, options);
      return {
        ...display,
        report: async (ending, code) => (code === ExitCode.done ? undefined : display.report(ending, code)),
      };
    },
  });
  for (const signal of [...Object.keys(STOPPING_SIGNALS), 'SIGHUP']) process.removeAllListeners(signal);
  if (exitCode !== ExitCode.done) throw new UserError('What it reads could not be restored.', exitCode);
}

export function describeMissing({ instance, missing }: Entry): string {
  return `${instance.name} reads from ${someOf(missing)}, whose products are reclaimed, lost or not yet made. --restore makes them first.`;
}

/**
 * Runs `work` with the instance's own products out of the way, as at the start of an attempt, and then puts them back.
 * What it reads in its group's folder is made first.
 */
export async function withTrial<T>(
  entry: Entry,
  options: EnterOptions & { readonly made: 'keep' | 'discard'; readonly ofMembersOnly?: boolean },
  host: Host,
  work: (session: Session) => Promise<T>,
): Promise<T> {
  if (isSkipped(entry.workflow, entry.instance))
    throw new UserError(`A run skips ${entry.instance.name}, so it has no script to run. Name another instance.`);
  if (entry.missing.length > 0) throw new UserError(describeMissing(entry), ExitCode.needsUser);
  if (isUncut(entry.workflow, entry.instance))
    throw new UserError(`${entry.instance.name} has no range yet, since no run has cut its split. Run it first.`);
  return withLease(entry.located, host.hooks, async (workflow, mover) => {
    const instance = findAgain(workflow, entry.instance);
    const before = groupMembersBefore(workflow, instance);
    const tried = options.ofMembersOnly ? before : [...before, instance];
    checkNewPaths(workflow, tried);
    await ask(persistentQuestion(workflow, tried), options, host);
    const session = new Session(workflow, instance, mover);
    try {
      await session.open(options);
      await beginTrial(mover, session.id, pathsToSetAside(workflow, tried));
      for (const member of before) {
        remark(`Running ${member.name}, for what it leaves in the group's folder.`);
        const { status } = await session.runScript(member, { stdout: 2 });
        if (status !== 0) throw new UserError(`${member.name} exited with ${status}.`, ExitCode.taskFailed);
      }
      return await work(session);
    } finally {
      // If either cannot be shown to be over, the trial stays open and the next run ends it.
      await session.close();
      const kept = (await endLeftoverProcesses(`${session.id}-`, 0)) ? await endTrial(mover, options.made) : [];
      session.removeFolder();
      if (kept.length > 0) remark(`What was made by hand does not count, and is kept as ${someOf(kept)}.`);
    }
  });
}

/** No run has judged a path at which no attempt was made, and it may hold the workspace or an input. */
function checkNewPaths({ outputs }: Workflow, instances: readonly Instance[]): void {
  for (const output of instances.flatMap((instance) => outputs.products(instance))) {
    const { rows, unit, site, life, path } = output;
    if (LIFE[life].isStamped && hasEntry(path) && !rows.hasSite(unit, site)) output.checkPath();
  }
}

/** Their products, and the manifests and lists that are not the user's. What lies in another of them goes with that. */
function pathsToSetAside({ outputs, resolver }: Workflow, instances: readonly Instance[]): string[] {
  const products = instances.flatMap((instance) => outputs.products(instance));
  const sideFiles = instances.flatMap((instance) =>
    resolver
      .sideFilesOf(instance)
      .filter((path) => !hasEntry(path) || instance.rows.hasSite(instance.unit, resolver.siteOf(path))),
  );
  const paths = new Set([...products.flatMap(({ life, path }) => (LIFE[life].isStamped ? path : [])), ...sideFiles]);
  return [...paths].filter((inner) => ![...paths].some((path) => path !== inner && isWithin(inner, path)));
}

/** Nothing can put these back, since the script works on them in place. */
function persistentQuestion({ outputs }: Workflow, instances: readonly Instance[]): Question[] {
  const paths = instances
    .flatMap((instance) => outputs.products(instance))
    .flatMap(({ life, path }) => (!LIFE[life].isStamped && hasEntry(path) ? path : []));
  const text = `The script may change ${someOf(paths)}, which is persistent and cannot be put back.`;
  return paths.length > 0 ? [{ about: 'discard', text }] : [];
}
