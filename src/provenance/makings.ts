import { resolve } from 'node:path';
import { getOrCreate } from '../common/collections.ts';
import { ifKnown } from '../common/errors.ts';
import { isoTime } from '../common/wording.ts';
import { contextByHand } from '../inspect/by-hand.ts';
import { inputPathsOf } from '../inspect/declared.ts';
import { maskedResolver } from '../inspect/masking.ts';
import { moved } from '../journal/moves.ts';
import type { Facts } from '../journal/outline.ts';
import type { EndRecord, JournalRecord, Stamp, StartRecord } from '../journal/records.ts';
import { describeChange, ownChanges } from '../plan/changes.ts';
import type { Instance } from '../plan/graph.ts';
import { haveSameUpstream } from '../plan/identities.ts';
import type { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';
import { conceal, concealIn } from '../recipe/concealed.ts';
import { placeholderAllocation } from '../run/launch/preview.ts';
import { type InstanceFields, named } from '../views/view.ts';

/** One success of an instance, by the offsets of its records. An adoption has no start. */
export interface Success {
  readonly instance: Instance;
  readonly startAt: number;
  readonly endAt: number;
}

export interface InputFile {
  readonly path: string;
  /** `named`: the script names it. `list`: its unit is listed there. */
  readonly role: 'input' | 'artifact' | 'named' | 'list';
  /** Of a file that was read whole, the first 16 digits of its SHA-256. */
  readonly digest?: string;
}

export interface MadeProduct {
  readonly name: string;
  readonly path: string;
  readonly life: string;
  /** As far as the journal knows. */
  readonly state: 'in_place' | 'reclaimed' | 'cleaned' | 'lost' | 'replaced';
  readonly is_folder?: boolean;
  readonly bytes?: number;
  readonly digest?: string;
}

/** How a success came about. */
export interface Making extends InstanceFields {
  readonly started?: string;
  readonly ended: string;
  readonly host?: string;
  readonly job?: string;
  readonly adopted: boolean;
  /** Rendered, unless it has been `edited` since: then it is the template that ran, and `variables` has the values. */
  readonly script: string;
  readonly variables: Facts;
  readonly edited: readonly string[];
  readonly inputs: readonly InputFile[];
  readonly products: readonly MadeProduct[];
}

export function lastSuccessOf(instance: Instance): Success {
  return { instance, startAt: instance.cell('successStartAt'), endAt: instance.cell('successAt') };
}

/** Reads makings from the journal, so they outlast the products. They hold no secret. */
export class Makings {
  private readonly masked: Resolver;
  private versions: Map<string, { offset: number; digest: string }[]> | undefined;

  constructor(private readonly workflow: Workflow) {
    this.masked = maskedResolver(workflow);
  }

  /** Nothing if it was skipped, or a repair has lost its record. */
  of(success: Success): Making | undefined {
    const { history, identities } = this.workflow;
    const { instance } = success;
    const end = history.recordAt<EndRecord>(success.endAt);
    if (!end || end.skipped) return undefined;
    const start = history.recordAt<StartRecord>(success.startAt);
    const [was, now] = [(start ?? end).basis, identities.basisOf(instance.unitTask)];
    const edited = was ? ownChanges(history.state, was, now, undefined).map(describeChange) : [];
    if (was && !end.adopted && !haveSameUpstream(was, now)) edited.push('something upstream changed');
    const facts = { ...(was && history.state.definitions.get(was.definition)), ...was?.unit };
    const variables = Object.entries(facts).flatMap(([label, value]) =>
      /^(variable |unit\.)/.test(label) ? [[label.replace(/^variable /, ''), value]] : [],
    );
    // The start may be that of a later restore, which ran the same script elsewhere.
    const place = success.startAt < success.endAt ? start : undefined;
    return {
      ...named(instance),
      started: end.seconds === undefined ? undefined : isoTime(end.at - end.seconds * 1000),
      ended: isoTime(end.at),
      host: end.host ?? place?.host,
      job: end.job ?? place?.job,
      adopted: end.adopted === true,
      script: end.adopted
        ? ''
        : ((edited.length === 0 ? this.scriptOf(instance, start) : undefined) ?? facts.script ?? ''),
      variables: Object.fromEntries(variables),
      edited,
      inputs: end.adopted ? [] : this.inputsOf(success, start, edited.length > 0),
      products: this.productsOf(success, end),
    };
  }

  private scriptOf(instance: Instance, start: StartRecord | undefined): string | undefined {
    const task = this.masked.taskOf(instance.stage);
    const context = contextByHand(this.workflow, this.masked, placeholderAllocation(task));
    const scope = context.scopeOf(instance, { attempt: start?.attempt ?? 1, cpus: start?.cpus || 1 });
    return ifKnown(() => conceal(task.script.map((text) => text.render(scope)).join('\n')));
  }

  private inputsOf({ instance, endAt }: Success, start: StartRecord | undefined, isEdited: boolean): InputFile[] {
    const { workflow } = this;
    const { recipe, resolver, findings, fileSets, hasher, history, graph } = workflow;
    const files = new Map<string, InputFile>();
    const add = (path: string, role: InputFile['role'], digest?: string): void => {
      if (!files.has(path)) files.set(path, { path, role, digest });
    };
    const digestOf = (path: string): string | undefined =>
      isEdited ? this.digestBefore(path, endAt) : (hasher.lastDigestOf(path) ?? hasher.lastDigestOf(path, false));
    for (const label of Object.keys(start?.read?.stamps ?? {})) {
      const [, role, shown] = /^(input|artifact) (.*)$/s.exec(label) ?? [];
      const path = shown && resolve(recipe.workspaceDir, shown);
      if (path) add(path, role === 'input' ? 'input' : 'artifact', digestOf(path));
    }
    // Not every attempt has recorded its paths, and then the recipe has to say.
    if (files.size === 0 && !(isEdited && start?.read))
      for (const path of ifKnown(() => inputPathsOf(workflow, instance)) ?? []) add(path, 'input', digestOf(path));
    for (const artifact of findings.get(resolver.taskOf(instance.stage))?.reading.artifacts ?? []) {
      const { path } = this.masked.scopes.locate(artifact);
      if (!artifact.content) add(concealIn(path), 'artifact', digestOf(path));
    }
    for (const [label, digest] of Object.entries(
      history.state.named.sets.get(start?.read?.set ?? instance.cell('named')) ?? {},
    )) {
      const path = fileSets.pathOf(label);
      if (path && !history.state.named.written.has(label))
        add(path, 'named', /^[\da-f]+$/.test(digest) ? digest : undefined);
    }
    for (const kind of graph.whole.children.filter((one) => instance.stage.of.above.includes(one) && !one.lister)) {
      const { source } = resolver.declarationOf(kind);
      if ('file' in source) add(resolver.listPath(kind, 0, source.file), 'list');
    }
    return [...files.values()];
  }

  /** The state has only the latest digest of each file, so the earlier ones are read once from the journal. */
  private digestBefore(path: string, offset: number): string | undefined {
    const { history } = this.workflow;
    if (!this.versions) {
      const versions: NonNullable<Makings['versions']> = new Map();
      history.search('"t":"file"', (record, at) => {
        if (record.t === 'file')
          getOrCreate(versions, history.state.moves.reduce(moved, record.path), () => []).push({
            offset: at,
            digest: record.digest,
          });
      });
      this.versions = versions;
    }
    return this.versions.get(path)?.findLast((version) => version.offset < offset)?.digest;
  }

  private productsOf({ instance, endAt }: Success, end: EndRecord): MadeProduct[] {
    const { resolver, history, identities } = this.workflow;
    const isLast = endAt === instance.cell('successAt') || endAt === instance.cell('sameAs');
    return resolver.taskOf(instance.stage).products.flatMap(({ name, life }, product): MadeProduct | [] => {
      if (end.skipped || end.absent?.includes(name)) return [];
      const gone = history.recordAt<JournalRecord>(instance.rows.gone(name).get(instance.unit));
      const isThere = identities.isInPlace(instance.unitTask, instance.replica, product);
      const removal = gone?.t === 'reclaim' && (gone.why === 'clean' ? 'cleaned' : 'reclaimed');
      const absence = removal || (LIFE[life].isOnHost ? 'reclaimed' : 'lost');
      const state = isThere ? (isLast ? 'in_place' : 'replaced') : absence;
      return { name, path: resolver.productPath(instance, product), life, state, ...measuresOf(end.stamps?.[name]) };
    });
  }
}

function measuresOf(stamp: Stamp | null | undefined): Pick<MadeProduct, 'is_folder' | 'bytes' | 'digest'> {
  if (!stamp) return {};
  return {
    is_folder: stamp.files !== undefined,
    bytes: stamp.size,
    digest: stamp.digest?.toString(16).padStart(13, '0'),
  };
}
