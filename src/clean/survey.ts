import { dirname } from 'node:path';
import { forEachConcurrently, sum } from '../common/collections.ts';
import { ifKnown, messageOf, UserError } from '../common/errors.ts';
import { isWithin } from '../common/files.ts';
import { counted } from '../common/words.ts';
import { Flag } from '../journal/ledger.ts';
import { NOBODY } from '../plan/demand.ts';
import { Graph, type Instance } from '../plan/graph.ts';
import { makersOf, realFolderOf } from '../plan/makers.ts';
import { Selector } from '../plan/selector.ts';
import { mostReplicas } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { contentsOf } from '../products/contents.ts';
import { examineCopy } from '../products/copies.ts';
import { LIFE } from '../products/lives.ts';
import { type Output, outermost } from '../products/ownership.ts';
import { outputsOfDroppedTasks } from './dropped-tasks.ts';

export type Why = 'dropped_unit' | 'dropped_task' | 'selected' | 'failed_copy' | 'kept_copy';

export interface Removable {
  readonly path: string;
  readonly why: Why;
  readonly bytes: number;
  /** A copy has none. */
  readonly output?: Output;
}

export interface Survey {
  readonly removable: Removable[];
  /** What is not provably ours, or is still in use. */
  readonly left: { readonly path: string; readonly why: string }[];
  /** Products of dropped tasks that could not be found. */
  readonly unfound: number;
}

/** What `clean` could remove. Nothing is changed. */
export async function survey(workflow: Workflow, selectors: readonly string[], all: boolean): Promise<Survey> {
  const dropped = await outputsOfDroppedTasks(workflow);
  const found: Survey = { removable: [], left: [], unfound: dropped.unfound };
  const isInUse = dropped.outputs.length > 0 ? inUseTest(workflow, dropped.outputs) : () => false;
  const consider = async (output: Output, why: Why): Promise<void> => {
    const { path, life } = output;
    const contents = await contentsOf(path);
    if (!contents) return;
    const objection = !LIFE[life].isStamped
      ? 'is persistent'
      : why === 'dropped_task' && isInUse(path)
        ? 'is a product or an input of a task that is still in the recipe'
        : await objectionTo(workflow, output);
    if (objection) found.left.push({ path, why: objection });
    else found.removable.push({ path, why, bytes: sum(contents.entries.map(({ size }) => size)), output });
  };
  const unlessUnreadable = (path: string, look: Promise<void>): Promise<unknown> =>
    look.catch((error: unknown) => {
      if (!(error instanceof UserError)) throw error;
      found.left.push({ path, why: `cannot be judged: ${messageOf(error)}` });
    });

  await forEachConcurrently(
    dropped.outputs,
    async (output) => void (await unlessUnreadable(output.path, consider(output, 'dropped_task'))),
  );
  await forEachConcurrently(chosenIn(workflow, selectors, all), async ([instance, why]) => {
    for (const output of outermost(productsOnDisk(workflow, instance)))
      await unlessUnreadable(output.path, consider(output, why));
  });
  const copy = async (path: string): Promise<void> => {
    const { is, bytes } = await examineCopy(workflow.history, path);
    if (is !== 'absent') found.removable.push({ path, why: is === 'failed' ? 'failed_copy' : 'kept_copy', bytes });
  };
  await forEachConcurrently(
    [...workflow.history.state.aside.keys()],
    async (path) => void (await unlessUnreadable(path, copy(path))),
  );
  for (const list of [found.removable, found.left]) list.sort((a, b) => (a.path < b.path ? -1 : 1));
  return found;
}

/** The instances that have run, on units that no list holds any more or as the user names them. An ignored unit is still listed. */
function chosenIn(
  { graph, identities, history }: Workflow,
  selectors: readonly string[],
  all: boolean,
): [Instance, Why][] {
  const named = new Set(
    selectors.flatMap((text) => new Selector(text, graph).instances(identities).map(({ name }) => name)),
  );
  const { outline } = graph;
  const unignored = outline.kinds.some(({ ignore }) => ignore.length > 0)
    ? new Graph({ ...outline, kinds: outline.kinds.map((kind) => ({ ...kind, ignore: [] })) }, history.state)
    : graph;
  const chosen: [Instance, Why][] = [];
  for (const stage of graph.stages) {
    const listed = new Set(unignored.active(unignored.kindNamed(stage.of.name) ?? unignored.whole));
    const isNamed = all || selectors.some((text) => new Selector(text, graph).stages.includes(stage));
    const width = mostReplicas(stage);
    for (const unit of graph.known(stage.of)) {
      const isListed = listed.has(unit);
      for (let replica = 0; replica < width && (isNamed || !isListed); replica++) {
        if (!stage.rows(replica).has(unit, Flag.known)) continue;
        const instance = graph.instance(graph.unitTask(stage, unit), replica);
        if (!isListed || all || named.has(instance.name))
          chosen.push([instance, isListed ? 'selected' : 'dropped_unit']);
      }
    }
  }
  return chosen;
}

function productsOnDisk({ outputs }: Workflow, instance: Instance): Output[] {
  return instance.stage.products.flatMap(({ name, life }, product) => {
    const isReclaimed = LIFE[life].isReclaimed && instance.isGone(name);
    return (!LIFE[life].isOnHost && !isReclaimed && ifKnown(() => outputs.product(instance, product))) || [];
  });
}

async function objectionTo({ ownership }: Workflow, output: Output): Promise<string | undefined> {
  const status = await ownership.examine(output);
  if (status.is === 'foreign' || status.is === 'absent') return status.is === 'foreign' ? status.detail : 'has gone';
  const others = status.gained.filter(({ changedAt }) => output.readerAt(changedAt) === undefined);
  return others.length > 0 ? `holds ${counted(others.length, 'file')} that this campaign did not make` : undefined;
}

/** What a dropped task made may now be another's product, or be read as an input. */
function inUseTest(workflow: Workflow, outputs: readonly Output[]): (path: string) => boolean {
  const { recipe, resolver, history, guard, findings, rootLists, graph } = workflow;
  const makers = makersOf(
    workflow,
    outputs.map(({ path }) => path),
  );
  // The guard works out every path of the campaign, which only inputs that have never been read call for.
  const hasUnread = graph.stages.some(
    ({ unitInputs, ledger, of }) => unitInputs && graph.active(of).some((unit) => !ledger.inputs.has(unit)),
  );
  const artifacts = recipe.artifacts
    .map((artifact) => resolver.scopes.locate(artifact).path)
    .filter((path) => path.startsWith('/'));
  const files = [...history.state.files.keys()].map((path) => path.replace(/\/\/.*/, ''));
  const shared = [...findings.values()].flatMap(({ paths }) => paths);
  const holders = new Set<string>();
  for (const path of [...artifacts, ...files, ...shared, ...rootLists, ...recipe.files, resolver.runDir]) {
    for (const spelling of [path, realFolderOf(path)])
      for (let at = spelling; !holders.has(at); at = dirname(at)) holders.add(at);
  }
  const folders = artifacts.filter((path) => !isWithin(recipe.workspaceDir, path));
  return (path) =>
    holders.has(path) ||
    holders.has(realFolderOf(path)) ||
    folders.some((folder) => isWithin(path, folder)) ||
    makers.has(path) ||
    (hasUnread && guard.isAnothers(path, NOBODY));
}
