import { setMaxListeners } from 'node:events';
import { relative, resolve } from 'node:path';
import pLimit from 'p-limit';
import { getOrCreate, range, sum } from '../../common/collections.ts';
import { ExitCode, messageOf, UserError } from '../../common/errors.ts';
import { statIfPresent } from '../../common/files.ts';
import { formatSize } from '../../common/quantities.ts';
import { counted } from '../../common/words.ts';
import type { Mapping } from '../../expression/index.ts';
import { instanceName, type StartRecord } from '../../journal/records.ts';
import { suffixOf } from '../../plan/stages.ts';
import type { StorageTarget, Task, Upload, UploadAll } from '../../recipe/types.ts';
import { Bucket, StorageError } from '../../storage/bucket.ts';
import { addressOf } from '../../storage/keys.ts';
import { type FileSource, fileSource, type Source, sourcesOf, zipOf } from '../../storage/sources.ts';
import type { Failure } from '../attempt/causes.ts';
import type { Instance } from '../attempt/judge.ts';
import { Undelivered } from '../attempt/unsent.ts';
import type { Hook } from '../hooks.ts';
import { LaunchContext } from '../launch/context.ts';
import type { Office } from '../office.ts';
import type { Session } from '../session.ts';
import { type OwedUpload, OwedUploads } from './owed-uploads.ts';
import { archiveKey, planUpload } from './upload-plan.ts';

const OBJECTS_AT_ONCE = 8;

/** Sends a run's files to its storage targets, from the driver's machine. */
export class Uploader {
  private readonly buckets = new Map<StorageTarget, Bucket>();
  private readonly limit = pLimit(OBJECTS_AT_ONCE);
  /** Who has written each object in this run. */
  private readonly writers = new Map<string, Instance>();
  private readonly owed: OwedUploads;

  constructor(
    private readonly office: Office,
    private readonly signal: AbortSignal,
  ) {
    setMaxListeners(0, signal);
    this.owed = new OwedUploads(office.journal.stateDir);
  }

  /** Sends the files that an earlier run went on without. What the storage turns away again stays owed. */
  async sendOwed(): Promise<void> {
    const { layout, journal, notice } = this.office;
    const errors: unknown[] = [];
    let sent = 0;
    await this.limit.map(this.owed.all(), async (owed) => {
      const target = layout.recipe.storage.find(({ name }) => name === owed.target);
      if (!target || !this.isOfFinishedWork(owed)) return this.owed.remove(owed.target, owed.key);
      const path = resolve(journal.stateDir, owed.path);
      const stats = await statIfPresent(path);
      if (stats?.size !== owed.size || stats.mtimeMs !== owed.modified) {
        notice(
          `Warning: ${addressOf(target, owed.key)} was never sent, and ${path} has since changed or gone. ` +
            `To make and send it again, run with --force '${instanceName(owed.instance)}'.`,
        );
        return this.owed.remove(owed.target, owed.key);
      }
      await this.put(target, fileSource(path, stats, owed.key)).then(
        () => sent++,
        (error: unknown) => errors.push(error),
      );
    });
    if (sent > 0) notice(`Uploaded ${counted(sent, 'file')} that an earlier run could not send.`);
    if (errors.length > 0 && !this.signal.aborted)
      notice(
        `Warning: ${counted(errors.length, 'file')} of an earlier run still cannot be sent: ${messageOf(errors[0])}`,
      );
  }

  /** Sends the files of the task's finished instances, for an upload that has been added or edited since. */
  async sendFinished(task: Task, upload: Upload): Promise<void> {
    const { layout, notice } = this.office;
    const { graph, history, identities, places } = layout;
    const context = new LaunchContext(places, history, () => ({ hosts: [], gpus: [] }));
    const stage = graph.stageNamed(task.name);
    const finished = (stage ? graph.unitTasksOf(stage) : []).flatMap((unitTask) =>
      range(identities.widthOf(unitTask))
        .filter((replica) => identities.isInstanceCurrent(unitTask, replica))
        .map((replica) => ({ unitTask, replica })),
    );
    const errors: unknown[] = [];
    await pLimit(OBJECTS_AT_ONCE).map(finished, async (instance) => {
      const scope = context.uploadScopeOf(instance, { attempt: 1, cpus: 1 });
      await this.sendFiles(instance, upload, context, scope).catch((error: unknown) => errors.push(error));
    });
    const what = (count: number): string => `the files of ${counted(count, 'finished instance')} of ${task.name}`;
    const refusal = errors.find((error) => error instanceof StorageError);
    if (errors.length < finished.length) notice(`Uploaded ${what(finished.length - errors.length)}.`);
    if (errors.length === 0) return;
    const message = `${what(errors.length)} were not sent to storage "${upload.target.name}": ${messageOf(refusal ?? errors[0])}`;
    if (this.signal.aborted || (refusal && upload.onError === 'fail'))
      throw new UserError(`Nothing was started, since ${message}`, ExitCode.taskFailed);
    notice(
      `Warning: ${message}\n${refusal ? 'The next run will send them.' : `To make and send them again, run with --force ${task.name}.`}`,
    );
  }

  /** Tries every upload of the instance, and gives the first failure that is to fail it. */
  async sendFilesOf(instance: Instance, context: LaunchContext, scope: Mapping): Promise<Failure | undefined> {
    const { places } = context;
    const name = places.graph.nameOf(instance.unitTask, instance.replica);
    let failure: Failure | undefined;
    for (const upload of places.taskOf(places.graph.stageOf(instance.unitTask)).uploads) {
      try {
        const sent = await this.sendFiles(instance, upload, context, scope);
        if (!places.recipe.campaign) this.office.notice(`Uploaded ${sent} for ${name}.`);
      } catch (error) {
        if (this.signal.aborted) return { cause: 'interrupted', message: 'the run was stopped during its upload' };
        const message = `to storage "${upload.target.name}" failed: ${messageOf(error)}`;
        const isOwed = upload.onError !== 'fail' && error instanceof StorageError;
        const later = isOwed ? `\n${places.recipe.campaign ? 'The next run' : '--resume'} will send it.` : '';
        if (upload.onError !== 'fail' || failure)
          this.office.notice(`Warning: the upload of ${name} ${message}${later}`);
        else if (error instanceof StorageError) failure = new Undelivered(`its upload ${message}`);
        else failure = { cause: 'upload', message: `its upload ${message}` };
      }
    }
    return failure;
  }

  /** Says whether the run may still count as a success. */
  async sendRunFolder(upload: UploadAll, context: LaunchContext): Promise<boolean> {
    const { target, onError } = upload;
    try {
      const archive = await zipOf(context.places.runDir, archiveKey(context, upload));
      await this.put(target, archive);
      this.office.notice(`Uploaded ${context.places.runDir} to ${addressOf(target, archive.key)}.`);
      return true;
    } catch (error) {
      const what = `upload_all to storage "${target.name}" failed: ${messageOf(error)}`;
      this.office.notice(`${onError === 'warn' ? 'Warning' : 'Error'}: ${what}`);
      return onError === 'warn';
    }
  }

  private async sendFiles(instance: Instance, upload: Upload, context: LaunchContext, scope: Mapping): Promise<string> {
    const { target } = upload;
    const { from, to, keyFor } = planUpload(context.places, instance, upload, scope);
    const sources = (await sourcesOf(from, to)).map((source) => ({ ...source, key: keyFor(source.key) }));
    for (const { key } of sources) this.claim(target, key, instance);
    const errors: unknown[] = [];
    const unsent = new Set(sources);
    const send = async (source: FileSource): Promise<void> => {
      if (errors.length > 0) return;
      await this.put(target, source).then(
        () => unsent.delete(source),
        (error: unknown) => errors.push(error),
      );
    };
    await this.limit.map(sources, send);
    if (errors.length > 0) {
      if (upload.onError !== 'fail') for (const source of unsent) this.owe(instance, target, source);
      const sent = sources.length - unsent.size;
      const progress = sources.length > 1 ? ` (${sent} of ${sources.length} files were sent)` : '';
      throw new (errors[0] instanceof StorageError ? StorageError : UserError)(messageOf(errors[0]) + progress);
    }
    const size = formatSize(sum(sources.map((source) => source.size)));
    const more = sources.length > 1 ? ` and ${counted(sources.length - 1, 'more file')}` : '';
    return `${addressOf(target, sources[0]!.key)}${more} (${size})`;
  }

  private owe({ unitTask, replica }: Instance, target: StorageTarget, { key, path, size, modified }: FileSource): void {
    const { layout, journal } = this.office;
    const [instance, identity] = [
      layout.graph.keyOf(unitTask, replica),
      layout.identities.instanceIdentity(unitTask, replica),
    ];
    this.owed.add({
      instance,
      identity,
      target: target.name,
      key,
      path: relative(journal.stateDir, path),
      size,
      modified,
    });
  }

  private isOfFinishedWork({ instance, identity }: OwedUpload): boolean {
    const { graph, identities } = this.office.layout;
    const unitTask = graph.find(instance);
    if (unitTask === undefined) return false;
    const { rows } = graph.stageOf(unitTask);
    const replica = range(identities.widthOf(unitTask)).find(
      (one) => suffixOf(graph.stageOf(unitTask), one) === instance.replica,
    );
    return (
      replica !== undefined &&
      identities.isInstanceCurrent(unitTask, replica) &&
      rows(replica).identity.get(graph.unitOf(unitTask)) === identity
    );
  }

  /** A later task may mean to replace an object; two instances of one task cannot. */
  private claim(target: StorageTarget, key: string, instance: Instance): void {
    const { graph } = this.office.layout;
    const address = addressOf(target, key);
    const object = `${target.endpointUrl} ${address}`;
    const { unitTask, replica } = this.writers.get(object) ?? instance;
    if (unitTask !== instance.unitTask || replica !== instance.replica) {
      const earlier = graph.nameOf(unitTask, replica);
      if (graph.stageOf(unitTask) === graph.stageOf(instance.unitTask))
        throw new UserError(`${earlier} writes ${address} as well`);
      this.office.notice(
        `Warning: ${graph.nameOf(instance.unitTask, instance.replica)} replaces ${address} of ${earlier}.`,
      );
    }
    this.writers.set(object, { unitTask: instance.unitTask, replica: instance.replica });
  }

  private async put(target: StorageTarget, { key, open, size }: Source): Promise<void> {
    await getOrCreate(this.buckets, target, () => new Bucket(target)).put(key, open, size, this.signal);
    this.owed.remove(target.name, key);
  }
}

export async function uploadsOf(session: Session, added: readonly [Task, Upload][]): Promise<Hook> {
  const uploader = new Uploader(session.office, session.signal);
  const { graph, places } = session.layout;
  await uploader.sendOwed();
  for (const [task, upload] of added) await uploader.sendFinished(task, upload);
  return {
    async succeeded({ attempt }) {
      if (places.taskOf(graph.stageOf(attempt.unitTask)).uploads.length === 0) return undefined;
      const context = session.context();
      const scope = context.uploadScopeOf(attempt, { attempt: attempt.number, cpus: attempt.grant.cpus });
      return uploader.sendFilesOf(attempt, context, scope);
    },
  };
}

const lateUploaders = new WeakMap<Office, Uploader>();

/** For an attempt whose driver died before it could record the success. */
export function uploadLate(office: Office, instance: Instance, start: StartRecord): Promise<Failure | undefined> {
  const { places, history } = office.layout;
  const hosts = [{ name: start.host, address: start.host }];
  const context = new LaunchContext(places, history, () => ({ hosts, gpus: [] }));
  const scope = context.uploadScopeOf(instance, { attempt: start.attempt, cpus: start.cpus });
  const uploader = lateUploaders.get(office) ?? new Uploader(office, new AbortController().signal);
  lateUploaders.set(office, uploader);
  return uploader.sendFilesOf(instance, context, scope);
}
