import { Cells } from '../common/cells.ts';
import { forEachConcurrently, range } from '../common/collections.ts';
import { statIfPresent } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import { Flag } from '../journal/ledger.ts';
import type { GenerationCause } from '../journal/records.ts';
import { coversFloor } from '../journal/shortfalls.ts';
import { LIFE } from '../products/lives.ts';
import { type ForeignPath, ForeignPathsError, type Ownership, outermost } from '../products/ownership.ts';
import { ifEvaluable } from '../recipe/diagnostics.ts';
import { globOf, matchesOf } from './globs.ts';
import { isTarget, productsOwed } from './goals.ts';
import type { Graph, Instance, UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import type { InstanceSettings } from './instance-settings.ts';
import type { Outputs } from './outputs.ts';
import type { Resolver } from './resolver.ts';
import { mostReplicas, type Stage } from './stages.ts';
import type { Outdated } from './versions.ts';

/** `final`: a final product is among what has gone, so identities have changed. */
type ProductCheck = 'intact' | 'gone' | 'final';

/** A folder of more files than this is not walked for every reader, but for a fiftieth of the time at most. */
const LARGE_FOLDER = { files: 1000, rest: 50 };

/** Holds the journal's belief in products against the disk, and journals what has gone. */
export class Inspector {
  /** What it has found that is not ours, by path. Each counts as gone, since the attempt that it calls for moves it. */
  readonly foreign = new Map<string, ForeignPath>();
  /** A run that may not move a foreign path records nothing about it, and throws. */
  stopsAtForeign = false;
  /** How often it has found that finished work must run again. */
  faults = 0;
  private readonly checkedTargets = new Cells();
  private readonly trustedUntil = new Map<string, number>();
  private readonly graph: Graph;
  private readonly identities: Identities;

  constructor(
    private readonly resolver: Resolver,
    private readonly settings: InstanceSettings,
    private readonly history: History,
    private readonly outputs: Outputs,
    private readonly ownership: Ownership,
  ) {
    this.graph = resolver.graph;
    this.identities = resolver.identities;
  }

  /** Identities must be forgotten before they are asked for again. */
  renew(unitTask: UnitTask, cause: GenerationCause, detail?: string): void {
    this.faults++;
    const generation = this.identities.generationOf(unitTask) + 1;
    this.history.record({ t: 'generation', ...this.graph.keyOf(unitTask), at: Date.now(), generation, cause, detail });
  }

  /** Looks at what finished targets left for the user. Gives the number of unit tasks that have lost a final product. */
  async checkTargets(isDue: (unitTask: UnitTask) => boolean): Promise<number> {
    const gone = new Map<UnitTask, string>();
    for (const stage of this.graph.stages) {
      const products = isTarget(stage) ? stage.checked : [];
      await forEachConcurrently(products.length > 0 ? this.graph.unitTasksOf(stage) : [], async (unitTask) => {
        if (!isDue(unitTask)) return;
        const owed = productsOwed(this.identities, unitTask);
        for (const instance of this.finished(unitTask)) {
          this.checkedTargets.set(unitTask, 1);
          if (owed.some((product) => !this.isInPlace(instance, product))) this.faults++;
          for (const product of products) {
            const loss = this.isInPlace(instance, product) && (await this.lossOf(instance, product));
            if (loss && isResult(instance, product)) gone.set(unitTask, loss);
            else if (loss) this.recordLoss(instance, product, loss);
          }
        }
      });
    }
    for (const [unitTask, loss] of gone) this.renew(unitTask, 'final_gone', loss);
    return gone.size;
  }

  /** A state from a backup looks at all persistent products once, before its own tasks write to them again. */
  async catchUp(): Promise<void> {
    const { graph, history, resolver } = this;
    if (history.state.putBacks.length === 0) return;
    for (const stage of graph.stages) {
      for (const [product, { life }] of stage.products.entries()) {
        await forEachConcurrently(LIFE[life].isStamped ? [] : graph.known(stage.of), async (unit) => {
          for (const instance of graph.instancesOf(graph.unitTask(stage, unit), resolver)) {
            if (instance.cell('successAt') === 0 || !this.isInPlace(instance, product)) continue;
            const output = ifEvaluable(() => this.outputs.product(instance, product));
            if (!output || !(await this.ownership.isNewerThanState(output))) continue;
            const [{ path }, detail] = [output, 'may have changed since this copy of the state was made'];
            // Work that is out of date runs over it anyway.
            if (this.isFinished(instance)) this.foreign.set(path, { path, detail, stays: true });
            this.recordLoss(instance, product, `${path} ${detail}`);
          }
        });
      }
    }
    history.record({ t: 'caught_up' });
  }

  hasChecked(unitTask: UnitTask): boolean {
    return this.checkedTargets.get(unitTask) !== 0;
  }

  /** Gives the number of finished unit tasks that no longer meet their floors. One that is new is counted now. */
  async checkFloors(isDue: (unitTask: UnitTask) => boolean): Promise<number> {
    const { graph, identities } = this;
    const short = new Map<UnitTask, string>();
    for (const stage of graph.stages) {
      const width = mostReplicas(stage);
      for (const { name, min: common, warn, varies } of stage.floors) {
        for (const replica of range(width)) {
          await this.countUncounted(stage, replica, name);
          const counts = stage.rows(replica).found(name);
          for (const unit of graph.active(stage.of)) {
            const found = counts.get(unit) - 1;
            if (found < 0) continue;
            const min = varies ? this.minOf(graph.instance(graph.unitTask(stage, unit), replica), name) : common;
            if (min === undefined) short.set(graph.unitTask(stage, unit), `floor ${name} cannot be evaluated`);
            if (min === undefined || found >= (warn ? Math.min(min, 1) : min)) continue;
            const unitTask = graph.unitTask(stage, unit);
            if (
              identities.isInstanceCurrent(unitTask, replica) &&
              !coversFloor(identities.waiverOf(unitTask, replica), name, found)
            )
              short.set(unitTask, `floor ${name} is now ${min}, and ${found} were counted`);
          }
        }
      }
    }
    const due = [...short].filter(([unitTask]) => isDue(unitTask));
    for (const [unitTask, detail] of due) this.renew(unitTask, 'floor_raised', detail);
    return due.length;
  }

  /** Looks at products that are about to be read: each must be as its verdict stamped it. */
  async checkProducts(unitTask: UnitTask, products: readonly number[]): Promise<ProductCheck> {
    const { identities } = this;
    let finding: ProductCheck = 'intact';
    for (const instance of this.finished(unitTask)) {
      for (const product of products) {
        const detail = this.isInPlace(instance, product) && (await this.lossOf(instance, product));
        if (!this.isInPlace(instance, product) || detail === null) {
          finding = 'gone';
        } else if (detail && isResult(instance, product)) {
          if (identities.isInstanceCurrent(unitTask, instance.replica)) this.renew(unitTask, 'final_gone', detail);
          identities.forget();
          return 'final';
        } else if (detail) {
          this.recordLoss(instance, product, detail);
          finding = 'gone';
        }
      }
    }
    return finding;
  }

  /** Notes what is foreign at the paths that an instance is to write: at all of them, or else at its final products. */
  async checkWay(instance: Instance, isAll: boolean): Promise<void> {
    const { outputs } = this;
    const paths = isAll
      ? outputs.toClear(instance)
      : outputs.products(instance).filter(({ life }) => LIFE[life].isSetAside);
    for (const output of instance.isOpenIn(this.graph.state) ? [] : outermost(paths)) {
      const finding = await this.ownership.examine(output);
      if (finding.is === 'foreign') this.foreign.set(output.path, { path: output.path, detail: finding.detail });
    }
  }

  /** Says whether identities have changed. */
  outdate(all: readonly Outdated[]): boolean {
    const { graph, identities } = this;
    let isRenewed = false;
    for (const { unitTask, source, canBeRestored } of all) {
      if (!identities.isCurrent(unitTask)) continue;
      const detail = `it used an earlier version of what ${graph.nameOf(source)} makes`;
      for (const instance of canBeRestored ? graph.instancesOf(unitTask, identities) : [])
        for (const product of instance.stage.products.keys())
          if (this.isInPlace(instance, product)) this.recordLoss(instance, product, detail);
      if (canBeRestored) continue;
      this.renew(unitTask, 'read_other_version', detail);
      identities.forget();
      isRenewed = true;
    }
    return isRenewed;
  }

  /** A floor that differs by instance, as it is now. The journal is told, for the views that have no recipe. */
  private minOf(instance: Instance, floor: string): number | undefined {
    if (!this.identities.isSettled(instance.unitTask)) return 0;
    const min = ifEvaluable(() => this.settings.floorsOf(instance))?.find(({ name }) => name === floor)?.min;
    if (min !== undefined && min !== instance.rows.least(floor).get(instance.unit))
      this.history.record({ t: 'counted', ...instance.key, found: {}, least: { [floor]: min } });
    return min;
  }

  /** `null` if this run took it away or made it again while it was looked at. */
  private async lossOf(instance: Instance, product: number): Promise<string | null | undefined> {
    const { life, checkpoint } = instance.stage.products[product]!;
    const { isOnHost, isStamped } = LIFE[life];
    // Only its own host could tell.
    if (isOnHost) return undefined;
    const output = this.outputs.product(instance, product);
    const { rows, unit, name, path } = output;
    if (instance.lacks(name) && (!isStamped || !(await statIfPresent(path)))) return undefined;
    if (!isStamped || rows.stampAt(name).get(unit) === 0) {
      const loss = (await statIfPresent(path)) ? await this.lossByFloors(instance, product) : `${path} is gone`;
      if (!isStamped || loss) return loss;
    }
    const began = performance.now();
    if (this.trustedUntil.size > 0 && began < (this.trustedUntil.get(path) ?? 0)) return undefined;

    const startAt = instance.cell('startAt');
    const finding = await this.ownership.examine(output);
    if (instance.cell('startAt') !== startAt || instance.isGone(name)) return null;
    if (finding.is === 'intact') {
      if (finding.files > LARGE_FOLDER.files)
        this.trustedUntil.set(path, began + (performance.now() - began) * LARGE_FOLDER.rest);
      return undefined;
    }
    if (finding.is === 'absent' && checkpoint && this.ownership.stampFor(output) === null) return undefined;
    if (finding.is !== 'foreign') return finding.detail;
    const foreign = { path, detail: finding.detail };
    if (this.stopsAtForeign) throw new ForeignPathsError([foreign]);
    this.foreign.set(path, foreign);
    return `${path} ${finding.detail}`;
  }

  /** Without a stamp, only the floors say what a folder held. */
  private async lossByFloors(instance: Instance, product: number): Promise<string | undefined> {
    const { resolver } = this;
    for (const floor of resolver.taskOf(instance.stage).completeness?.floors ?? []) {
      const counted = instance.found(floor.name) ?? 0;
      const glob = globOf(resolver, floor.glob, instance);
      const found = glob.product === product && counted > 0 ? (await matchesOf(glob)).length : counted;
      if (found < counted) {
        const path = resolver.productPath(instance, product);
        return `${path} holds ${found} of the ${counted} files counted for floor ${floor.name}`;
      }
    }
    return undefined;
  }

  /** A product that is gone cannot be counted. Its restore is held to the floor. */
  private async countUncounted(stage: Stage, replica: number, floor: string): Promise<void> {
    const { graph, resolver, history } = this;
    const rows = stage.rows(replica);
    const text = resolver.taskOf(stage).completeness?.floors.find(({ name }) => name === floor)?.glob;
    const counts = rows.found(floor);
    const instances = graph
      .active(stage.of)
      .filter((unit) => counts.get(unit) === 0 && rows.successAt.get(unit) !== 0 && !rows.has(unit, Flag.skipped))
      .map((unit) => graph.instance(graph.unitTask(stage, unit), replica))
      .filter((instance) => this.isFinished(instance));
    if (!text || !instances[0]) return;
    const { product } = globOf(resolver, text, instances[0]);
    await forEachConcurrently(instances, async (instance) => {
      if (product !== undefined && (!this.isInPlace(instance, product) || (await this.lossOf(instance, product))))
        return;
      const found = (await matchesOf(globOf(resolver, text, instance))).length;
      history.record({ t: 'counted', ...instance.key, found: { [floor]: found } });
    });
  }

  private recordLoss(instance: Instance, product: number, detail: string): void {
    this.faults++;
    const { key, name } = this.outputs.product(instance, product);
    this.history.record({ t: 'lost', ...key, at: Date.now(), product: name, detail });
  }

  private finished(unitTask: UnitTask): Instance[] {
    return this.graph.instancesOf(unitTask, this.identities).filter((instance) => this.isFinished(instance));
  }

  /** An attempt that is still open may have set its finals aside. */
  private isFinished(instance: Instance): boolean {
    return (
      this.identities.isInstanceCurrent(instance.unitTask, instance.replica) && !instance.isOpenIn(this.graph.state)
    );
  }

  private isInPlace({ unitTask, replica }: Instance, product: number): boolean {
    return this.identities.isInPlace(unitTask, replica, product);
  }
}

function isResult({ stage }: Instance, product: number): boolean {
  return stage.products.some(({ life }, index) => index === product && LIFE[life].isResult);
}
