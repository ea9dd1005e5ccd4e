import { range } from '../common/collections.ts';
import { fold } from '../common/digest.ts';
import { hasEntry, isWithin } from '../common/files.ts';
import type { History } from '../journal/history.ts';
import type { Rows } from '../journal/ledger.ts';
import type { EndRecord, InstanceKey, Sites, StartRecord } from '../journal/records.ts';
import type { Output } from '../products/ownership.ts';
import type { UnitTask } from './graph.ts';
import type { Identities } from './identities.ts';
import type { PathGuard } from './path-guard.ts';
import type { Places } from './places.ts';
import { versionsReadBy } from './versions.ts';

/** File times come from a coarser clock than the driver's. */
const CLOCK_TICK_MS = 10;

/** The paths that instances write, in the form in which `products/` takes them. */
export class Outputs {
  constructor(
    readonly places: Places,
    readonly identities: Identities,
    readonly guard: PathGuard,
    readonly history: History,
  ) {}

  product(unitTask: UnitTask, replica: number, product: number): Output {
    const { name, life } = this.places.graph.stageOf(unitTask).products[product]!;
    return new InstanceOutput(
      this,
      unitTask,
      replica,
      name,
      life,
      this.places.productPath(unitTask, replica, product),
      product,
    );
  }

  /** Less those in a group's folder, which only its own host can see. */
  products(unitTask: UnitTask, replica: number): Output[] {
    const { products } = this.places.graph.stageOf(unitTask);
    return products.flatMap(({ life }, product) => (life === 'local' ? [] : this.product(unitTask, replica, product)));
  }

  /** An instance's manifest, result file and lists, unless they lie in a product or are an input. */
  records(unitTask: UnitTask, replica: number): Output[] {
    const paths = this.places.sideFilesOf(unitTask, replica);
    const products = paths.length > 0 ? this.products(unitTask, replica) : [];
    return paths.flatMap((path, index) =>
      products.some((product) => isWithin(path, product.path)) ||
      (hasEntry(path) && this.guard.isAnothers(path, unitTask))
        ? []
        : new InstanceOutput(this, unitTask, replica, `sign ${index}`, 'plain', path, undefined),
    );
  }

  all(unitTask: UnitTask, replica: number): Output[] {
    return [...this.products(unitTask, replica), ...this.records(unitTask, replica)];
  }

  /** Those that an attempt must not find. Outside the instance's own folder, a list may well be the user's to update. */
  toClear(unitTask: UnitTask, replica: number): Output[] {
    const { places } = this;
    const hasOwnFolder = places.graph.stageOf(unitTask).of.parent !== undefined;
    const manifest = places.taskOf(places.graph.stageOf(unitTask)).completeness?.manifest;
    const isOwn = ({ path, rows, unit, site }: Output): boolean =>
      (manifest !== undefined && path === places.ownPath(manifest, unitTask, replica)) ||
      (hasOwnFolder && isWithin(path, places.dirOf(unitTask, replica))) ||
      rows.hasSite(unit, site);
    const products = this.products(unitTask, replica).filter(({ life }) => life !== 'persistent');
    return [...products, ...this.records(unitTask, replica).filter(isOwn)];
  }

  /** For an attempt's start. A list or result file that is there and is not `cleared` stays the user's, whatever is added to it. */
  sitesToClaim(unitTask: UnitTask, replica: number, cleared: readonly Output[]): Sites | undefined {
    const sites = this.places.sitesOf(unitTask, replica);
    const users = this.places
      .sideFilesOf(unitTask, replica)
      .flatMap((path, index) =>
        !cleared.some((output) => isWithin(path, output.path)) && hasEntry(path) ? `sign ${index}` : [],
      );
    if (!sites || users.length === 0) return sites;
    return Object.fromEntries(Object.entries(sites).filter(([name]) => !users.includes(name)));
  }

  /** Its products, and the records that the attempt's start has claimed. */
  claimedBy({ sites = {} }: StartRecord, unitTask: UnitTask, replica: number): Output[] {
    return [
      ...this.products(unitTask, replica),
      ...this.records(unitTask, replica).filter(({ name }) => name in sites),
    ];
  }
}

/** A run with nothing to do makes one for every final product, so the rest is worked out only when asked for. */
class InstanceOutput implements Output {
  readonly rows: Rows;
  readonly unit: number;
  private readerSpans: { name: string; from: number; to: number }[] | undefined;

  constructor(
    private readonly outputs: Outputs,
    private readonly unitTask: UnitTask,
    private readonly replica: number,
    readonly name: string,
    readonly life: Output['life'],
    readonly path: string,
    private readonly product: number | undefined,
  ) {
    this.rows = outputs.places.graph.stageOf(unitTask).rows(replica);
    this.unit = outputs.places.graph.unitOf(unitTask);
  }

  get key(): InstanceKey {
    return this.outputs.places.graph.keyOf(this.unitTask, this.replica);
  }

  get site(): number {
    return this.outputs.places.siteOf(this.path);
  }

  get checkpointOf(): number | undefined {
    const { unitTask, replica, product, outputs } = this;
    if (product === undefined || !outputs.places.graph.stageOf(unitTask).products[product]?.checkpoint)
      return undefined;
    return fold(outputs.identities.instanceIdentity(unitTask, replica), versionsReadBy(outputs.identities, unitTask));
  }

  checkPath(): void {
    if (this.product !== undefined) this.outputs.guard.check(this.unitTask, this.replica, this.product);
  }

  readerAt(time: number): string | undefined {
    this.readerSpans ??= this.lastAttemptsOfReaders();
    return this.readerSpans.find(({ from, to }) => from - CLOCK_TICK_MS <= time && time <= to + 1)?.name;
  }

  private lastAttemptsOfReaders(): { name: string; from: number; to: number }[] {
    const { places, history } = this.outputs;
    const { graph } = places;
    const spans: { name: string; from: number; to: number }[] = [];
    graph.findDependent(this.unitTask, (reader) => {
      for (const replica of range(places.widthOf(reader))) {
        const [rows, unit] = [graph.stageOf(reader).rows(replica), graph.unitOf(reader)];
        const start = history.recordAt<StartRecord>(rows.startAt.get(unit));
        const isOpen = rows.endAt.get(unit) < rows.startAt.get(unit);
        const end = isOpen ? undefined : history.recordAt<EndRecord>(rows.endAt.get(unit));
        const to = isOpen ? Date.now() : (end?.over ?? end?.at ?? 0);
        if (start) spans.push({ name: graph.nameOf(reader, replica), from: start.at, to });
      }
      return false;
    });
    return spans;
  }
}
