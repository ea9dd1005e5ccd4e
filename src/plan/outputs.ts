import { fold } from '../common/digest.ts';
import { hasEntry, isWithin } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import type { Rows } from '../journal/ledger.ts';
import type { EndRecord, InstanceKey, Sites, StartRecord } from '../journal/records.ts';
import { LIFE } from '../products/lives.ts';
import type { Output } from '../products/ownership.ts';
import type { Instance } from './graph.ts';
import type { Identities } from './identities.ts';
import type { PathGuard } from './path-guard.ts';
import { type Resolver, sideFileName } from './resolver.ts';
import { versionsReadBy } from './versions.ts';

/** File times come from a coarser clock than the driver's. */
const CLOCK_TICK_MS = 10;

/** The paths that instances write, in the form in which `products/` takes them. */
export class Outputs {
  constructor(
    readonly resolver: Resolver,
    readonly identities: Identities,
    readonly guard: PathGuard,
    readonly history: History,
  ) {}

  product(instance: Instance, product: number): Output {
    const { name, life } = instance.stage.products[product]!;
    return new InstanceOutput(this, instance, name, life, this.resolver.productPath(instance, product), product);
  }

  /** Less those in a group's folder, which only its own host can see. */
  products(instance: Instance): Output[] {
    return instance.stage.products.flatMap(({ life }, at) => (LIFE[life].isOnHost ? [] : this.product(instance, at)));
  }

  all(instance: Instance): Output[] {
    return [...this.products(instance), ...this.sideFiles(instance)];
  }

  /** Those that an attempt must not find. Outside the instance's own folder, a list may well be the user's to update. */
  toClear(instance: Instance): Output[] {
    const { resolver } = this;
    const manifest = resolver.taskOf(instance.stage).completeness?.manifest;
    const isOwn = ({ path, rows, unit, site }: Output): boolean =>
      (manifest !== undefined && path === resolver.ownPath(manifest, instance)) ||
      (instance.stage.of.parent && isWithin(path, resolver.dirOf(instance))) ||
      rows.hasSite(unit, site);
    const products = this.products(instance).filter(({ life }) => LIFE[life].isCleared || LIFE[life].isSetAside);
    return [...products, ...this.sideFiles(instance).filter(isOwn)];
  }

  /** An instance's manifest, result file and lists, unless they lie in a product or are an input. */
  private sideFiles(instance: Instance): Output[] {
    const paths = this.resolver.sideFilesOf(instance);
    const products = paths.length > 0 ? this.products(instance) : [];
    return paths.flatMap((path, index) =>
      products.some((product) => isWithin(path, product.path)) ||
      (hasEntry(path) && this.guard.isAnothers(path, instance.unitTask))
        ? []
        : new InstanceOutput(this, instance, sideFileName(index), 'plain', path, undefined),
    );
  }

  /** For an attempt's start. A list or result file that is there and is not `cleared` stays the user's, whatever is added to it. */
  sitesToClaim(instance: Instance, cleared: readonly Output[]): Sites | undefined {
    const sites = this.resolver.sitesOf(instance);
    const isUsers = (path: string): boolean => !cleared.some((output) => isWithin(path, output.path)) && hasEntry(path);
    const users = this.resolver.sideFilesOf(instance).flatMap((path, at) => (isUsers(path) ? sideFileName(at) : []));
    if (!sites || users.length === 0) return sites;
    return Object.fromEntries(Object.entries(sites).filter(([name]) => !users.includes(name)));
  }

  /** Its products, and the side files that the attempt's start has claimed. */
  claimedBy({ sites = {} }: StartRecord, instance: Instance): Output[] {
    return [...this.products(instance), ...this.sideFiles(instance).filter(({ name }) => name in sites)];
  }
}

/** A run with nothing to do makes one for every final product, so the rest is worked out only when asked for. */
class InstanceOutput implements Output {
  readonly rows: Rows;
  readonly unit: number;
  private readerSpans: { name: string; from: number; to: number }[] | undefined;

  constructor(
    private readonly outputs: Outputs,
    private readonly instance: Instance,
    readonly name: string,
    readonly life: Output['life'],
    readonly path: string,
    private readonly product: number | undefined,
  ) {
    this.rows = instance.rows;
    this.unit = instance.unit;
  }

  get key(): InstanceKey {
    return this.instance.key;
  }

  get site(): number {
    return this.outputs.resolver.siteOf(this.path);
  }

  get checkpointOf(): number | undefined {
    const { product, outputs } = this;
    const { unitTask, replica, stage } = this.instance;
    if (product === undefined || !stage.products[product]?.checkpoint) return undefined;
    return fold(outputs.identities.instanceIdentity(unitTask, replica), versionsReadBy(outputs.identities, unitTask));
  }

  checkPath(): void {
    if (this.product !== undefined) this.outputs.guard.check(this.instance, this.product);
  }

  readerAt(time: number): string | undefined {
    this.readerSpans ??= this.lastAttemptsOfReaders();
    return this.readerSpans.find(({ from, to }) => from - CLOCK_TICK_MS <= time && time <= to + 1)?.name;
  }

  private lastAttemptsOfReaders(): { name: string; from: number; to: number }[] {
    const { resolver, history } = this.outputs;
    const { graph } = resolver;
    const spans: { name: string; from: number; to: number }[] = [];
    graph.findDependent(this.instance.unitTask, (reader) => {
      for (const instance of graph.instancesOf(reader, resolver)) {
        const [startAt, endAt] = [instance.cell('startAt'), instance.cell('endAt')];
        const start = history.recordAt<StartRecord>(startAt);
        const end = endAt < startAt ? undefined : history.recordAt<EndRecord>(endAt);
        const to = endAt < startAt ? Date.now() : (end?.over ?? end?.at ?? 0);
        if (start) spans.push({ name: instance.name, from: start.at, to });
      }
      return false;
    });
    return spans;
  }
}
