import { UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { counted } from '../common/words.ts';
import { Flag } from '../journal/ledger.ts';
import type { Instance } from '../plan/graph.ts';
import { Selector } from '../plan/selector.ts';
import type { Link } from '../plan/stages.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';

/** The one instance that a command is about. Of several, it is the first that has failed, or else the first. */
export function chooseInstance({ graph, identities }: Workflow, selector: string): Instance {
  const all = new Selector(selector, graph).instances(identities);
  const chosen =
    all.find((instance) => instance.has(Flag.failed)) ?? all.find((instance) => !instance.has(Flag.skipped)) ?? all[0];
  if (!chosen) throw new UserError(`No instance of ${selector} is known yet: its units have not been listed.`);
  if (all.length > 1) remark(`${selector} matches ${counted(all.length, 'instance')}. This is ${chosen.name}.`);
  return chosen;
}

/** The same instance in a later reading of the state. */
export function findAgain({ graph, identities }: Workflow, { key, name }: Instance): Instance {
  const found = graph.findInstance(key, identities);
  if (!found) throw new UserError(`${name} is no longer part of the campaign.`);
  return found;
}

function readsOnHost({ to, reads }: Link): boolean {
  return to.products.some(({ life }, product) => LIFE[life].isOnHost && reads.includes(product));
}

/** The members of its group that make what it reads in the group's folder, which no run leaves behind. In their order. */
export function groupMembersBefore({ graph, identities }: Workflow, { unitTask }: Instance): Instance[] {
  const members = new Set([unitTask]);
  for (const member of members)
    graph.forEachDependency(member, (dependency, link) => readsOnHost(link) && members.add(dependency));
  members.delete(unitTask);
  return [...members]
    .flatMap((member) => graph.instancesOf(member, identities))
    .sort((a, b) => a.stage.depth - b.stage.depth);
}

/** The dependencies of these instances, other than each other, that are unfinished or whose products have gone. */
export async function missingReads(workflow: Workflow, instances: readonly Instance[]): Promise<string[]> {
  const { graph, identities, inspector } = workflow;
  const own = new Set(instances.map(({ unitTask }) => unitTask));
  const missing = new Set<string>();
  for (const unitTask of own) {
    const links: [Instance, Link][] = [];
    graph.forEachDependency(unitTask, (dependency, link) => {
      if (!own.has(dependency) && !link.to.service) links.push([graph.instance(dependency), link]);
    });
    for (const [{ unitTask: dependency }, { from, reads }] of links) {
      const isThere = identities.isCurrent(dependency)
        ? (await inspector.checkProducts(dependency, reads)) === 'intact'
        : from.allowFailed;
      if (!isThere) missing.add(graph.nameOf(dependency));
    }
  }
  return [...missing];
}
