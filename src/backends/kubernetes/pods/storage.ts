import { readFileSync, statSync } from 'node:fs';
import { ifPresent, isWithin } from '../../../common/files.ts';
import { looksSecret } from '../../../common/secrets.ts';
import type { Volume } from '../../../recipe/kubernetes/backend.ts';
import type { Fields } from '../../../recipe/kubernetes/values.ts';
import type { PodTask } from './task.ts';

/** A ConfigMap or Secret holds 1 MiB. */
const MOST_FILE_BYTES = 900 * 1024;

export interface Mount extends Fields {
  readonly name: string;
  readonly mountPath: string;
}

/** What a task's container sees besides its image. */
export interface Storage {
  readonly volumes: readonly Fields[];
  readonly mounts: readonly Mount[];
  /** The artifacts that travel with the pod, by key, in base64. */
  readonly files: { readonly open: Record<string, string>; readonly secret: Record<string, string> };
  /** Where the run folder is, unless it is this machine's own. On a claim, other tasks' files are there too. */
  readonly outputs?: { readonly mount: Mount; readonly isClaim: boolean };
}

export function hostPath(path: string, type = 'Directory'): Fields {
  return { hostPath: { path, type } };
}

/** `objectName` names the ConfigMap and the Secret that will hold `files`. */
export function storageOf(task: PodTask, objectName: string): Storage {
  const { backend, settings, env } = task;
  const volumes: Fields[] = backend.volumes.map(volumeOf);
  const mounts: Mount[] = backend.volumes.map(mountOf);
  const files: Storage['files'] = { open: {}, secret: {} };
  const add = (mountPath: string, source: Fields, options: Fields = {}): Mount => {
    const mount = { name: `spflow-${mounts.length}`, mountPath, ...options };
    const taken = mounts.find((other) => other.mountPath === mountPath);
    if (taken) return taken;
    volumes.push({ name: mount.name, ...source });
    mounts.push(mount);
    return mount;
  };
  const isOnClaim = (path: string): boolean =>
    backend.volumes.some(({ source, mountPath }) => 'claim' in source && isWithin(path, mountPath));

  add(
    '/dev/shm',
    backend.hostIpc ? hostPath('/dev/shm') : { emptyDir: { medium: 'Memory', sizeLimit: settings.shmSize } },
  );
  const shared = backend.sharedFiles ? [...task.mounts, task.cwd].filter((path) => path !== '/') : [];
  for (const path of shared) {
    if (!isOnClaim(path) && !shared.some((other) => other !== path && isWithin(path, other))) add(path, hostPath(path));
  }

  let room = MOST_FILE_BYTES;
  for (const [index, [name, { uri, path }]] of Object.entries(task.artifacts).entries()) {
    if (!path.startsWith('/') || path.endsWith('.sqsh') || shared.some((folder) => isWithin(path, folder))) continue;
    const stats = ifPresent(path, () => statSync(path));
    const isOfCluster = uri.startsWith('fs:');
    if (!isOfCluster && stats?.isFile() && stats.size <= room) {
      room -= stats.size;
      const [content, key] = [readFileSync(path), `artifact-${index}`];
      const isSecret = looksSecret(name, content.toString());
      files[isSecret ? 'secret' : 'open'][key] = content.toString('base64');
      const defaultMode = stats.mode & 0o100 ? 0o555 : 0o444;
      const source = isSecret
        ? { secret: { secretName: objectName, defaultMode } }
        : { configMap: { name: objectName, defaultMode } };
      add(path, source, { subPath: key, readOnly: true });
    } else if ((isOfCluster || stats) && !isOnClaim(path)) {
      add(path, hostPath(path, stats?.isFile() ? 'File' : 'Directory'));
    }
  }
  if (backend.sharedFiles) return { volumes, mounts, files };

  const runDir = env.SFLOW_WORKFLOW_OUTPUT_DIR!;
  const [holder] = backend.volumes
    .filter(({ readOnly, mountPath }) => !readOnly && isWithin(runDir, mountPath))
    .sort((a, b) => b.mountPath.length - a.mountPath.length);
  if (holder) return { volumes, mounts, files, outputs: { mount: mountOf(holder), isClaim: 'claim' in holder.source } };
  // Two volumes, since the folders made on the way to a mounted artifact belong to root.
  add(env.SFLOW_OUTPUT_DIR!, { emptyDir: {} });
  return { volumes, mounts, files, outputs: { mount: add(runDir, { emptyDir: {} }), isClaim: false } };
}

/** What the kubelet makes for a `sub_path` belongs to root. This runs as root before the task, and opens it up. */
export function unlockingOf(volumes: readonly Volume[]): Fields | undefined {
  const wanted = volumes.filter(({ ensureWritable }) => ensureWritable);
  if (wanted.length === 0) return undefined;
  const folders = wanted.map(({ name, subPath = '' }) => `/spflow/${name}/${subPath}`.replaceAll('$', '$$$$'));
  return {
    name: 'ensure-writable',
    // A server that squashes root refuses this, and may let the task write all the same.
    command: ['sh', '-c', 'for folder; do mkdir -p "$folder" && chmod 0777 "$folder"; done; exit 0', 'sh', ...folders],
    securityContext: { runAsUser: 0, runAsGroup: 0, runAsNonRoot: false },
    volumeMounts: wanted.map(({ name }) => ({ name, mountPath: `/spflow/${name}` })),
  };
}

function volumeOf({ name, source, readOnly }: Volume): Fields {
  return 'claim' in source
    ? { name, persistentVolumeClaim: { claimName: source.claim, readOnly } }
    : { name, emptyDir: { medium: source.medium, sizeLimit: source.sizeLimit } };
}

function mountOf({ name, mountPath, subPath, readOnly }: Volume): Mount {
  return { name, mountPath, subPath, readOnly };
}
