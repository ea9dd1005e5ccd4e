import { existsSync, lstatSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { range } from '../common/collections.ts';
import { foldText } from '../common/digest.ts';
import { ifPresent, isWithin } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { InstanceKey } from '../journal/records.ts';
import { LIFE } from '../products/lives.ts';
import { fail, Problems } from '../recipe/diagnostics.ts';
import type { Product } from '../recipe/types.ts';
import { checkColumns } from './check-columns.ts';
import { checkInputs } from './check-inputs.ts';
import type { Instance, UnitTask } from './graph.ts';
import type { Kind } from './kinds.ts';
import { isPerUnit } from './reading.ts';
import { RealPaths, realPath } from './real-paths.ts';
import type { Resolver } from './resolver.ts';
import { SideFileClaims } from './side-files.ts';

/** Fewer new units are looked at one by one, or each list that comes in would have a crowded folder read again. */
const WORTH_LISTING = 2000;

interface Claim {
  readonly instance: Instance;
  /** Nothing for one of the instance's inputs. */
  readonly product: Product | undefined;
  readonly path: string;
  /** With the links above it resolved, and for an input its own too. */
  readonly real: string;
}

interface ProductClaim extends Claim {
  readonly product: Product;
}

/** Says no to deleting or moving any path that is not provably one instance's own. */
export class PathGuard {
  readonly sideFiles: SideFileClaims;
  /** Set by a command that makes nothing. Most of a campaign's paths are unmade or reclaimed, and cannot be harmed. */
  onlyDeletes = false;
  private readonly precious = new Map<string, string>();
  /** For each claimed path and each folder above one, by digest: up to two unit tasks that have a claim there. */
  private readonly claimants = new Map<number, UnitTask | readonly [UnitTask, UnitTask]>();
  private readonly indexed = new Map<Kind, number>();
  private readonly realState: string;
  /** What a product may not lie in either. */
  private readonly sources = new Map<string, string>();
  private readonly realPaths = new RealPaths();

  /** `inputs` are the files that the whole run stands on. */
  constructor(
    private readonly resolver: Resolver,
    inputs: readonly string[],
  ) {
    this.realState = realPath(resolver.runDir);
    this.sideFiles = new SideFileClaims(resolver, (path, { unitTask }) => this.isAnothers(path, unitTask));
    const { recipe, scopes } = resolver;
    const artifacts = (recipe.settings.tracksFiles ? recipe.artifacts : []).flatMap((artifact): [string, string][] => {
      const { scheme, path } = scopes.locate(artifact);
      const isUsers = (scheme === 'fs' || scheme === 'file') && !artifact.content;
      return isUsers ? [[path, `the artifact ${artifact.name}, ${path}`]] : [];
    });
    const sources = [...artifacts, ...inputs.map((path): [string, string] => [path, `the input ${path}`])];
    const named: [string, string][] = [
      ...sources,
      [resolver.runDir, 'the state'],
      [homedir(), 'the home folder'],
      [recipe.workspaceDir, 'the workspace'],
    ];
    for (const [path, what] of named) this.precious.set(path, what).set(realPath(path), what);
    // An artifact such as a home or project folder names a place, and not what a task reads.
    const workspace = realPath(recipe.workspaceDir);
    for (const source of sources)
      if (!artifacts.includes(source) || !isWithin(workspace, realPath(source[0])))
        this.sources.set(realPath(source[0]), source[1]);
  }

  /** A mistake in a path nearly always shows on the first units, so those are checked before anything runs. */
  checkSample(): void {
    checkColumns(this.resolver);
    const { graph } = this.resolver;
    const problems = new Problems();
    const unitTasks = graph.stages.flatMap((stage) =>
      graph
        .active(stage.of)
        .slice(0, 2)
        .map((unit) => graph.unitTask(stage, unit)),
    );
    const sample = new PathGuard(this.resolver, []);
    for (const unitTask of unitTasks) problems.attempt(() => sample.index(unitTask));
    problems.throwIfAny();
    checkInputs(
      this.resolver,
      unitTasks.map((unitTask) => graph.instance(unitTask)),
      unitTasks.flatMap((unitTask) => sample.claimsOf(unitTask, (replica) => replica < 2).filter(isOfProduct)),
      // A file that has never been there stops the run anyway, so it is worth a look at all the units.
      (path) => {
        const wasThere = existsSync(path) || graph.state.files.has(path);
        return (wasThere ? sample.indexedClaimsOver(this.realPaths.ofFolder(path)) : this.claimsOver(path)).find(
          isOfProduct,
        );
      },
    );
    for (const unitTask of unitTasks) {
      problems.attempt(() => {
        for (const claim of this.claimsOf(unitTask).filter(isOfProduct)) {
          const { isStamped, isOnHost } = LIFE[claim.product.life];
          if (claim.instance.replica < 2 && isStamped && !isOnHost)
            refuseIf(claim, this.objection(claim) ?? sample.rivalry(claim));
        }
      });
    }
    problems.throwIfAny();
    this.checkSideFilesOf(unitTasks);
  }

  /** A task with `when` may be skipped, so it claims its files only when it starts. */
  private checkSideFilesOf(unitTasks: readonly UnitTask[]): void {
    const { resolver } = this;
    const claims = new SideFileClaims(resolver, (path, { unitTask }) => this.isAnothers(path, unitTask));
    for (const unitTask of unitTasks) {
      if (resolver.taskOf(resolver.graph.stageOf(unitTask)).when) continue;
      for (const replica of range(Math.min(2, resolver.widthOf(unitTask))))
        claims.claim(resolver.graph.instance(unitTask, replica));
    }
  }

  /** Throws unless this product's path may be deleted or moved. */
  check(instance: Instance, index: number): void {
    const claim = this.claimOf(instance, this.resolver.taskOf(instance.stage).products[index]!, index);
    this.indexNewUnits();
    refuseIf(claim, this.objection(claim) ?? this.rivalry(claim));
  }

  /** The temporary product that is or holds `path`, if there is one. */
  temporaryHolding(path: string): (InstanceKey & { readonly product: string }) | undefined {
    const claim = this.claimsOver(path)
      .filter(isOfProduct)
      .find(({ product }) => LIFE[product.life].isReclaimed);
    return claim && { ...claim.instance.key, product: claim.product.name };
  }

  /** Whether `path` is a product or lies in one. */
  isProduct(path: string): boolean {
    return this.claimsOver(path).some(isOfProduct);
  }

  /** Whether `path` is an input, or lies in a product of another unit task. */
  isAnothers(path: string, unitTask: UnitTask): boolean {
    return (
      this.precious.has(path) ||
      this.claimsOver(path).some((claim) => claim.instance.unitTask !== unitTask || claim.product === undefined)
    );
  }

  private claimsOver(path: string): Claim[] {
    this.indexNewUnits();
    return this.indexedClaimsOver(this.realPaths.ofFolder(path));
  }

  private indexedClaimsOver(real: string): Claim[] {
    const unitTasks = new Set<UnitTask>();
    for (let place = real; place !== '/'; place = dirname(place)) {
      for (const unitTask of [this.claimants.get(foldText(1, place)) ?? []].flat()) unitTasks.add(unitTask);
    }
    return [...unitTasks].flatMap((unitTask) => this.claimsOf(unitTask)).filter((claim) => isWithin(real, claim.real));
  }

  private objection({ instance, path }: Claim): string | undefined {
    const real = join(realPath(dirname(path)), basename(path));
    for (const [precious, what] of this.precious)
      if (isWithin(precious, path) || isWithin(precious, real)) return `holds ${what}`;
    if (isWithin(real, this.realState)) return 'lies in the state';
    for (const [source, what] of this.sources) if (isWithin(real, source)) return `lies in ${what}`;
    if (!instance.stage.of.parent) return undefined;
    const dir = this.resolver.dirOf(instance);
    if (dir !== path && isWithin(dir, path)) return "holds the unit's whole folder and more";
    for (let above = dirname(path); above !== dir && isWithin(above, dir); above = dirname(above)) {
      if (ifPresent(above, () => lstatSync(above))?.isSymbolicLink()) return `lies behind the link ${above}`;
    }
    return undefined;
  }

  private rivalry({ instance, product, real }: ProductClaim): string | undefined {
    for (const unitTask of new Set([instance.unitTask, this.claimants.get(foldText(1, real)) ?? []].flat())) {
      const isSibling = unitTask === instance.unitTask;
      // A unit task's replicas share one template, so its first few show whether they collide.
      const near = (replica: number): boolean => !isSibling || replica < 2 || Math.abs(replica - instance.replica) < 2;
      for (const other of this.claimsOf(unitTask, near).filter((claim) => isWithin(claim.real, real))) {
        if (other.product === undefined) {
          const advice = isSibling ? '' : ' (what a task makes belongs in "depends_on", not in "inputs")';
          return `holds the input ${other.path} of ${other.instance.name}${advice}`;
        }
        const { name, life, checkpoint } = other.product;
        const isOwn = isSibling && other.instance.replica === instance.replica;
        const isAlike = life === 'plain' && product.life === life && product.checkpoint === checkpoint;
        if (isOwn && (other.product === product || isAlike)) continue;
        const relation = other.real === real ? 'is also' : 'holds';
        const kind = checkpoint ? 'checkpoint' : life;
        return `${relation} the ${kind === 'plain' ? '' : `${kind} `}product "${name}" of ${other.instance.name}`;
      }
    }
    const input = this.hasUnitInputs && this.indexedClaimsOver(real).find((claim) => !isOfProduct(claim));
    return input ? `lies in the input ${input.path} of ${input.instance.name}` : undefined;
  }

  private get hasUnitInputs(): boolean {
    return this.resolver.graph.stages.some(({ unitInputs }) => unitInputs);
  }

  private indexNewUnits(): void {
    const { graph } = this.resolver;
    for (const kind of graph.kinds) {
      const units = graph.known(kind).slice(this.indexed.get(kind) ?? 0);
      if (units.length >= WORTH_LISTING) this.realPaths.atOnce(() => this.indexUnits(kind, units));
      else this.indexUnits(kind, units);
      this.indexed.set(kind, graph.known(kind).length);
    }
  }

  private indexUnits(kind: Kind, units: readonly number[]): void {
    const { graph } = this.resolver;
    // A unit whose paths cannot be worked out fails by itself when its turn comes.
    const problems = new Problems();
    for (const unit of units) {
      const matters = graph.isActive(kind, unit) || kind.stages.some((stage) => stage.rows(0).has(unit, Flag.known));
      if (matters) problems.attempt(() => kind.stages.map((stage) => this.index(graph.unitTask(stage, unit))));
    }
  }

  private index(unitTask: UnitTask): void {
    for (const { real } of this.claimsOf(unitTask)) {
      for (let place = real; place !== '/'; place = dirname(place)) {
        const key = foldText(1, place);
        const known = this.claimants.get(key);
        if (known === unitTask || typeof known === 'object') break;
        this.claimants.set(key, known === undefined ? unitTask : [known, unitTask]);
      }
    }
  }

  private claimsOf(unitTask: UnitTask, includes?: (replica: number) => boolean): Claim[] {
    const { resolver } = this;
    const task = resolver.taskOf(resolver.graph.stageOf(unitTask));
    const inputs = task.inputs.filter(isPerUnit);
    const claims: Claim[] = [];
    for (const replica of range(task.products.length + inputs.length > 0 ? resolver.widthOf(unitTask) : 0)) {
      if (includes && !includes(replica)) continue;
      const instance = resolver.graph.instance(unitTask, replica);
      for (const [index, product] of task.products.entries())
        if (!this.onlyDeletes || mayBeOnDisk(instance, product)) claims.push(this.claimOf(instance, product, index));
      for (const text of inputs)
        for (const path of resolver.inputPaths(text, instance))
          claims.push({ instance, product: undefined, path, real: this.realPaths.of(path) });
    }
    return claims;
  }

  private claimOf(instance: Instance, product: Product, index: number): ProductClaim {
    const path = this.resolver.productPath(instance, index);
    return { instance, product, path, real: this.realPaths.ofFolder(path) };
  }
}

function mayBeOnDisk(instance: Instance, { name, life }: Product): boolean {
  return !LIFE[life].isReclaimed || (instance.has(Flag.known) && !instance.isGone(name));
}

function isOfProduct(claim: Claim): claim is ProductClaim {
  return claim.product !== undefined;
}

function refuseIf({ instance, product, path }: ProductClaim, objection: string | undefined): void {
  if (objection === undefined) return;
  fail(
    `product "${product.name}" of ${instance.name} is ${path}, which ${objection}. spflow will not delete or move it. Give it a path of its own, or mark it "persistent: true".`,
    product.path.at,
  );
}
