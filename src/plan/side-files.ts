// Two instances that write one result file at once would each be given the other's results.
import { getOrCreate } from '../common/collections.ts';
import { fail } from '../recipe/diagnostics.ts';
import type { Text } from '../recipe/types.ts';
import type { Instance } from './graph.ts';
import type { Resolver } from './resolver.ts';
import type { Stage } from './stages.ts';

/** Keeps each result file and manifest to instances that cannot run side by side. */
export class SideFileClaims {
  /** By path, the latest instance of each task. */
  private readonly writers = new Map<string, Map<Stage, Instance>>();

  constructor(
    private readonly resolver: Resolver,
    /** Whether the path is an input or another's product, which any number of instances may read. */
    private readonly isAnothers: (path: string, instance: Instance) => boolean,
  ) {}

  claim(instance: Instance): void {
    const { result, completeness } = this.resolver.taskOf(instance.stage);
    if (result && 'file' in result) this.claimFile(instance, result.file, 'result file');
    if (completeness?.manifest) this.claimFile(instance, completeness.manifest, 'manifest');
  }

  private claimFile(instance: Instance, text: Text, what: string): void {
    const path = this.resolver.ownPath(text, instance);
    const writers = getOrCreate(this.writers, path, () => new Map<Stage, Instance>());
    const rival = [...writers.values()].find((other) => this.mayOverlap(instance, other));
    if (rival && !this.isAnothers(path, instance)) {
      const part = rival.unit === instance.unit ? 'replica.number' : 'unit.id';
      const advice = rival.stage === instance.stage ? `Put \${{ ${part} }} in its name` : 'Give each task its own';
      fail(
        `${rival.name} and ${instance.name} may run at once, and have the same ${what}, ${path}. ${advice}.`,
        text.at,
      );
    }
    writers.set(instance.stage, instance);
  }

  private mayOverlap(one: Instance, other: Instance): boolean {
    const { stage } = one;
    if (other.stage.of.parent && !this.resolver.graph.isActive(other.stage.of, other.unit)) return false;
    if (stage !== other.stage) return !waitsFor(stage, other.stage) && !waitsFor(other.stage, stage);
    const { maxParallel, replicas } = this.resolver.taskOf(stage);
    if (maxParallel === 1) return false;
    return one.unit !== other.unit || (one.replica !== other.replica && !replicas?.sequential);
  }
}

function waitsFor(stage: Stage, other: Stage): boolean {
  const upstream = new Set([stage]);
  for (const { links } of upstream) for (const { to } of links) upstream.add(to);
  return upstream.has(other);
}
