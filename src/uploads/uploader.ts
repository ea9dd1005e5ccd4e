import { setMaxListeners } from 'node:events';
import { relative, resolve } from 'node:path';
import pLimit from 'p-limit';
import { getOrCreate, sum } from '../common/collections.ts';
import { ExitCode, messageOf, UserError } from '../common/errors.ts';
import { statIfPresent } from '../common/files.ts';
import { formatSize } from '../common/quantities.ts';
import { counted } from '../common/words.ts';
import type { Mapping } from '../expression/index.ts';
import { instanceName } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { StorageTarget, Task, Upload, UploadAll } from '../recipe/types.ts';
import type { Failure } from '../run/attempt/diagnose.ts';
import { Undelivered } from '../run/attempt/unsent.ts';
import type { Hook, LateHook, LiveRun } from '../run/hooks.ts';
import { LaunchContext } from '../run/launch/context.ts';
import { Bucket, StorageError } from './bucket.ts';
import { type OwedUpload, OwedUploads } from './owed.ts';
import { addressOf, archiveKey, planUpload } from './plan.ts';
import { type FileSource, fileSource, type ObjectSource, sourcesOf, zipOf } from './sources.ts';

const OBJECTS_AT_ONCE = 8;

/** Sends a run's files to its storage targets, from the driver's machine. */
class Uploader {
  private readonly buckets = new Map<StorageTarget, Bucket>();
  private readonly limit = pLimit(OBJECTS_AT_ONCE);
  /** Who has written each object in this run. */
  private readonly writers = new Map<string, Instance>();
  private readonly owed: OwedUploads;

  constructor(
    private readonly workflow: Workflow,
    private readonly notice: (message: string) => void,
    private readonly signal: AbortSignal,
  ) {
    setMaxListeners(0, signal);
    this.owed = new OwedUploads(workflow.history.stateDir);
  }

  /** Sends the files that an earlier run went on without. What the storage turns away again stays owed. */
  async sendOwed(): Promise<void> {
    const { workflow, notice } = this;
    const errors: unknown[] = [];
    let sent = 0;
    await this.limit.map(this.owed.all(), async (owed) => {
      const target = workflow.recipe.storage.find(({ name }) => name === owed.target);
      if (!target || !this.isOfFinishedWork(owed)) return this.owed.remove(owed.target, owed.key);
      const path = resolve(workflow.history.stateDir, owed.path);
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
    const { workflow, notice } = this;
    const { graph, history, identities, resolver } = workflow;
    const context = new LaunchContext(resolver, history, () => ({ hosts: [], gpus: [] }));
    const stage = graph.stageNamed(task.name);
    const finished = (stage ? graph.unitTasksOf(stage) : [])
      .flatMap((unitTask) => graph.instancesOf(unitTask, identities))
      .filter(
        ({ unitTask, replica }) => identities.isInstanceCurrent(unitTask, replica) && !identities.skips(unitTask),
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
    const { resolver } = context;
    const { name } = instance;
    let failure: Failure | undefined;
    for (const upload of resolver.taskOf(instance.stage).uploads) {
      try {
        const sent = await this.sendFiles(instance, upload, context, scope);
        if (resolver.recipe.settings.listsInstances) this.notice(`Uploaded ${sent} for ${name}.`);
      } catch (error) {
        if (this.signal.aborted) return { cause: 'interrupted', message: 'the run was stopped during its upload' };
        const message = `to storage "${upload.target.name}" failed: ${messageOf(error)}`;
        const isOwed = upload.onError !== 'fail' && error instanceof StorageError;
        const later = isOwed
          ? `\n${resolver.recipe.settings.stateDir ? 'The next run' : '--resume'} will send it.`
          : '';
        if (upload.onError !== 'fail' || failure) this.notice(`Warning: the upload of ${name} ${message}${later}`);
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
      const archive = await zipOf(context.resolver.runDir, archiveKey(context, upload));
      await this.put(target, archive);
      this.notice(`Uploaded ${context.resolver.runDir} to ${addressOf(target, archive.key)}.`);
      return true;
    } catch (error) {
      const what = `upload_all to storage "${target.name}" failed: ${messageOf(error)}`;
      this.notice(`${onError === 'warn' ? 'Warning' : 'Error'}: ${what}`);
      return onError === 'warn';
    }
  }

  private async sendFiles(instance: Instance, upload: Upload, context: LaunchContext, scope: Mapping): Promise<string> {
    const { target } = upload;
    const { from, to, keyFor } = planUpload(context.resolver, instance, upload, scope);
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

  private owe(instance: Instance, target: StorageTarget, { key, path, size, modified }: FileSource): void {
    const { identities, history } = this.workflow;
    const identity = identities.instanceIdentity(instance.unitTask, instance.replica);
    const file = { path: relative(history.stateDir, path), size, modified };
    this.owed.add({ instance: instance.key, identity, target: target.name, key, ...file });
  }

  private isOfFinishedWork(owed: OwedUpload): boolean {
    const { graph, identities } = this.workflow;
    const instance = graph.findInstance(owed.instance, identities);
    return (
      instance !== undefined &&
      identities.isInstanceCurrent(instance.unitTask, instance.replica) &&
      instance.cell('identity') === owed.identity
    );
  }

  /** A later task may mean to replace an object; two instances of one task cannot. */
  private claim(target: StorageTarget, key: string, instance: Instance): void {
    const address = addressOf(target, key);
    const object = `${target.endpointUrl} ${address}`;
    const earlier = this.writers.get(object) ?? instance;
    if (earlier.unitTask !== instance.unitTask || earlier.replica !== instance.replica) {
      if (earlier.stage === instance.stage) throw new UserError(`${earlier.name} writes ${address} as well`);
      this.notice(`Warning: ${instance.name} replaces ${address} of ${earlier.name}.`);
    }
    this.writers.set(object, instance);
  }

  private async put(target: StorageTarget, { key, open, size }: ObjectSource): Promise<void> {
    await getOrCreate(this.buckets, target, () => new Bucket(target)).put(key, open, size, this.signal);
    this.owed.remove(target.name, key);
  }
}

/** Sends what an earlier run still owes, and then each task's files before its success is recorded. */
export async function uploadHook(
  { workflow, underway, notice, signal }: LiveRun,
  added: readonly [Task, Upload][],
): Promise<Hook> {
  const uploader = new Uploader(workflow, notice, signal);
  await uploader.sendOwed();
  for (const [task, upload] of added) await uploader.sendFinished(task, upload);
  return {
    async succeeded({ attempt: { instance, number, grant, fittedFrom } }) {
      if (workflow.resolver.taskOf(instance.stage).uploads.length === 0) return undefined;
      const context = underway.context();
      const scope = context.uploadScopeOf(instance, { attempt: number, cpus: (fittedFrom ?? grant).cpus });
      return uploader.sendFilesOf(instance, context, scope);
    },
  };
}

export function lateUploadHook(workflow: Workflow, notice: (message: string) => void): LateHook {
  const uploader = new Uploader(workflow, notice, new AbortController().signal);
  return (instance, { host, attempt, cpus }) => {
    const hosts = [{ name: host, address: host }];
    const context = new LaunchContext(workflow.resolver, workflow.history, () => ({ hosts, gpus: [] }));
    return uploader.sendFilesOf(instance, context, context.uploadScopeOf(instance, { attempt, cpus }));
  };
}

/** `upload_all`. Says whether the run may still count as a success. */
export async function uploadRunFolder(
  { workflow, underway, notice }: LiveRun,
  upload: UploadAll,
  signal: AbortSignal,
  wasStopped: boolean,
): Promise<boolean> {
  notice(wasStopped ? 'The run was stopped, so upload_all is left out.' : 'Zipping and uploading the run folder.');
  return wasStopped || new Uploader(workflow, notice, signal).sendRunFolder(upload, underway.context());
}
