import type { Workflow } from '../plan/workflow.ts';
import type { UploadAll } from '../recipe/types.ts';
import type { Hook, LateHook, LiveRun } from '../run/hooks.ts';
import { LaunchContext } from '../run/launch/context.ts';
import { Uploader } from './uploader.ts';

/** Sends what an earlier run still owes, and then each task's files before its success is recorded. */
export async function uploadHook({ workflow, underway, notice, signal }: LiveRun): Promise<Hook> {
  const uploader = new Uploader(workflow, notice, signal);
  await uploader.sendOwed();
  return {
    async succeeded({ attempt: { instance, number, grant } }) {
      if (workflow.resolver.taskOf(instance.stage).uploads.length === 0) return undefined;
      const context = underway.context();
      const scope = context.uploadScopeOf(instance, { attempt: number, cpus: grant.cpus });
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
