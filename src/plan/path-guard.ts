import { existsSync, lstatSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join } from 'node:path';
import { getOrCreate, range } from '../common/collections.ts';
import { foldText } from '../common/digest.ts';
import { ifPresent, isWithin } from '../common/files.ts';
import { Flag } from '../journal/ledger.ts';
import type { InstanceKey } from '../journal/records.ts';
import { fail, Problems } from '../recipe/diagnostics.ts';
import { checkColumns } from './check-columns.ts';
import type { Node } from './graph.ts';
import { isPerUnit } from './inputs.ts';
import type { Places } from './places.ts';
import type { Kind } from './stages.ts';

interface Claim {
  readonly node: Node;
  readonly replica: number;
  /** Nothing for one of the instance's inputs. */
  readonly product: number | undefined;
  readonly path: string;
  /** With the links above it resolved, and for an input its own too. */
  readonly real: string;
}

/** Says no to deleting or moving any path that is not provably one instance's own. */
export class PathGuard {
  private readonly precious = new Map<string, string>();
  /** For each claimed path and each folder above one, by digest: up to two nodes that have a claim there. */
  private readonly claimants = new Map<number, Node | readonly [Node, Node]>();
  private readonly indexed = new Map<Kind, number>();
  private readonly realState: string;
  /** What a product may not lie in either. */
  private readonly sources = new Map<string, string>();
  private readonly realPaths = new Map([['/', '/']]);

  /** `inputs` are the files that the whole run stands on. */
  constructor(
    private readonly places: Places,
    inputs: readonly string[],
  ) {
    this.realState = realPath(places.runDir);
    const { recipe, scopes } = places;
    const artifacts = (recipe.campaign ? recipe.artifacts : []).flatMap((artifact): [string, string][] => {
      const { scheme, path } = scopes.locate(artifact);
      const isUsers = (scheme === 'fs' || scheme === 'file') && !artifact.content;
      return isUsers ? [[path, `the artifact ${artifact.name}, ${path}`]] : [];
    });
    const sources = [...artifacts, ...inputs.map((path): [string, string] => [path, `the input ${path}`])];
    const named: [string, string][] = [
      ...sources,
      [places.runDir, 'the state'],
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
    checkColumns(this.places);
    const { graph } = this.places;
    const problems = new Problems();
    const nodes = graph.stages.flatMap((stage) =>
      graph
        .active(stage.of)
        .slice(0, 2)
        .map((unit) => graph.node(stage, unit)),
    );
    const sample = new PathGuard(this.places, []);
    for (const node of nodes) problems.attempt(() => sample.index(node));
    for (const node of nodes) {
      problems.attempt(() => {
        for (const claim of this.claimsOf(node).filter(({ replica }) => replica < 2)) {
          const life = claim.product === undefined ? 'persistent' : graph.stageOf(node).products[claim.product]!.life;
          if (life !== 'persistent' && life !== 'local')
            this.refuseIf(claim, this.objection(claim) ?? sample.rivalry(claim));
        }
      });
    }
    problems.throwIfAny();
  }

  /** Throws unless this product's path may be deleted or moved. */
  check(node: Node, replica: number, product: number): void {
    const claim = this.claimOf(node, replica, product);
    this.indexNewUnits();
    this.refuseIf(claim, this.objection(claim) ?? this.rivalry(claim));
  }

  /** The temporary product that is or holds `path`, if there is one. */
  temporaryHolding(path: string): (InstanceKey & { readonly product: string }) | undefined {
    const { graph } = this.places;
    for (const { node, replica, product } of this.claimsOver(path)) {
      const { name = '', life } = graph.stageOf(node).products[product ?? -1] ?? {};
      if (life === 'temporary') return { ...graph.keyOf(node, replica), product: name };
    }
    return undefined;
  }

  /** Whether `path` is a product or lies in one. */
  isProduct(path: string): boolean {
    return this.claimsOver(path).some(({ product }) => product !== undefined);
  }

  /** Whether `path` is an input, or lies in a product of another node. */
  isAnothers(path: string, node: Node): boolean {
    return (
      this.precious.has(path) ||
      this.claimsOver(path).some((claim) => claim.node !== node || claim.product === undefined)
    );
  }

  private claimsOver(path: string): Claim[] {
    this.indexNewUnits();
    return this.indexedClaimsOver(this.besideReal(path));
  }

  private indexedClaimsOver(real: string): Claim[] {
    const nodes = new Set<Node>();
    for (let place = real; place !== '/'; place = dirname(place)) {
      for (const node of [this.claimants.get(foldText(1, place)) ?? []].flat()) nodes.add(node);
    }
    return [...nodes].flatMap((node) => this.claimsOf(node)).filter((claim) => isWithin(real, claim.real));
  }

  private refuseIf({ node, replica, product, path }: Claim, objection: string | undefined): void {
    if (objection === undefined) return;
    const { graph } = this.places;
    const { name, path: text } = this.places.taskOf(graph.stageOf(node)).products[product!]!;
    fail(
      `product "${name}" of ${graph.nameOf(node, replica)} is ${path}, which ${objection}. spflow will not delete or move it. Give it a path of its own, or mark it "persistent: true".`,
      text.at,
    );
  }

  private objection({ node, replica, path }: Claim): string | undefined {
    const real = join(realPath(dirname(path)), basename(path));
    for (const [precious, what] of this.precious)
      if (isWithin(precious, path) || isWithin(precious, real)) return `holds ${what}`;
    if (isWithin(real, this.realState)) return 'lies in the state';
    for (const [source, what] of this.sources) if (isWithin(real, source)) return `lies in ${what}`;
    if (!this.places.graph.stageOf(node).of.parent) return undefined;
    const dir = this.places.dirOf(node, replica);
    if (dir !== path && isWithin(dir, path)) return "holds the unit's whole folder and more";
    for (let above = dirname(path); above !== dir && isWithin(above, dir); above = dirname(above)) {
      if (ifPresent(above, () => lstatSync(above))?.isSymbolicLink()) return `lies behind the link ${above}`;
    }
    return undefined;
  }

  private rivalry(claim: Claim): string | undefined {
    const { graph } = this.places;
    const nodes = [claim.node, this.claimants.get(foldText(1, claim.real)) ?? []].flat();
    for (const node of new Set(nodes)) {
      // A node's replicas share one template, so its first few show whether they collide.
      const near = (replica: number): boolean =>
        node !== claim.node || replica < 2 || Math.abs(replica - claim.replica) < 2;
      for (const other of this.claimsOf(node, near).filter(({ real }) => isWithin(real, claim.real))) {
        const isOwn = node === claim.node && other.replica === claim.replica;
        if (other.product === undefined) {
          const advice = node === claim.node ? '' : ' (what a task makes belongs in "depends_on", not in "inputs")';
          return `holds the input ${other.path} of ${graph.nameOf(node, other.replica)}${advice}`;
        }
        if (isOwn && other.product === claim.product) continue;
        const { name, life } = graph.stageOf(node).products[other.product]!;
        const own = graph.stageOf(claim.node).products[claim.product!]!;
        if (isOwn && life === own.life && life === 'plain') continue;
        const relation = other.real === claim.real ? 'is also' : 'holds';
        return `${relation} the ${life === 'plain' ? '' : `${life} `}product "${name}" of ${graph.nameOf(node, other.replica)}`;
      }
    }
    const input = this.hasUnitInputs && this.indexedClaimsOver(claim.real).find(({ product }) => product === undefined);
    return input ? `lies in the input ${input.path} of ${graph.nameOf(input.node, input.replica)}` : undefined;
  }

  private get hasUnitInputs(): boolean {
    return this.places.graph.stages.some(({ unitInputs }) => unitInputs);
  }

  private indexNewUnits(): void {
    const { graph } = this.places;
    for (const kind of graph.kinds) {
      for (const unit of graph.known(kind).slice(this.indexed.get(kind) ?? 0)) {
        const matters = graph.isActive(kind, unit) || kind.stages.some((stage) => stage.rows(0).has(unit, Flag.known));
        // A unit whose paths cannot be worked out fails by itself when its turn comes.
        if (matters) new Problems().attempt(() => kind.stages.map((stage) => this.index(graph.node(stage, unit))));
      }
      this.indexed.set(kind, graph.known(kind).length);
    }
  }

  private index(node: Node): void {
    for (const { real } of this.claimsOf(node)) {
      for (let place = real; place !== '/'; place = dirname(place)) {
        const key = foldText(1, place);
        const known = this.claimants.get(key);
        if (known === node || typeof known === 'object') break;
        this.claimants.set(key, known === undefined ? node : [known, node]);
      }
    }
  }

  private claimsOf(node: Node, includes = (_replica: number): boolean => true): Claim[] {
    const { places } = this;
    const task = places.taskOf(places.graph.stageOf(node));
    const inputs = task.inputs.filter(isPerUnit);
    return range(task.products.length + inputs.length > 0 ? places.widthOf(node) : 0)
      .filter(includes)
      .flatMap((replica) => [
        ...task.products.map((_, product) => this.claimOf(node, replica, product)),
        ...inputs
          .flatMap((text) => places.inputPath(text, node, replica) ?? [])
          .map((path) => ({ node, replica, product: undefined, path, real: this.real(path) })),
      ]);
  }

  private claimOf(node: Node, replica: number, product: number): Claim {
    const path = this.places.productPath(node, replica, product);
    return { node, replica, product, path, real: this.besideReal(path) };
  }

  private besideReal(path: string): string {
    const folder = dirname(path);
    const real = this.real(folder);
    return real === folder ? path : join(real, basename(path));
  }

  /** Like `realPath`, at one call for each folder of a campaign. */
  private real(path: string): string {
    return getOrCreate(this.realPaths, path, () => {
      const beside = this.besideReal(path);
      const stats = ifPresent(beside, () => lstatSync(beside, { throwIfNoEntry: false }));
      return stats?.isSymbolicLink() ? realPath(beside) : beside;
    });
  }
}

/** With links resolved as far as the path exists. */
function realPath(path: string): string {
  return (
    (existsSync(path) && ifPresent(path, () => realpathSync.native(path))) ||
    join(realPath(dirname(path)), basename(path))
  );
}
