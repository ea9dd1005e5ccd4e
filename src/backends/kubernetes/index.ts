import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { ExitCode, UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import { commandLine, quote } from '../../common/shell.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import type { BackendKind, Orphan, Provider, ProviderNeeds } from '../types.ts';
import { type Access, Label, optionsOf } from './client/objects.ts';

export const kubernetes: BackendKind<KubernetesBackend> = {
  traits: ({ sharedFiles }) => ({ mountsFiles: sharedFiles, whyNoShell: 'Kubernetes gives no shell on a node' }),
  provider: kubernetesProvider,
  settle: settleKubernetes,
};

function kubernetesProvider(backend: KubernetesBackend, needs: ProviderNeeds): Provider {
  const rareKinds = [
    'mpijobs.kubeflow.org',
    ...(backend.createDomain ? ['computedomains.resource.nvidia.com'] : []),
    ...(backend.dra ? ['resourceclaimtemplates.resource.k8s.io'] : []),
  ];
  let settled: Whereabouts | undefined;
  const whereabouts = (): Whereabouts => {
    settled ??= { access: accessFor(backend), rareKinds };
    return settled;
  };
  return {
    programs: backend.sharedFiles || backend.collectBytes === 0 ? ['kubectl'] : ['kubectl', 'tar'],
    request: () => undefined,
    whereabouts,
    releaseScript: (token) => releaseScript(whereabouts(), token),
    acquire: async (options) => (await import('./allocation.ts')).reserve(backend, needs, whereabouts(), options),
  };
}

/** All that is needed to remove what an allocation made. */
export interface Whereabouts {
  readonly access: Access;
  /** Kinds that not every cluster knows, or lets us see. */
  readonly rareKinds: readonly string[];
}

/** A bash script that removes all that carries the token, and sees it gone. It fails once `delays` are used up. */
function sweepScript({ access, rareKinds }: Whereabouts, token: string, delays: readonly number[]): string {
  return `export KUBECONFIG=${quote(access.kubeconfig)}
remove() { ${commandLine(['kubectl', ...optionsOf(access), 'delete', `--selector=${Label.allocation}=${token}`])} "$@"; }
sweep() {
  local kind said
  for kind in ${rareKinds.join(' ')}; do
    said=$(remove "$kind" --wait=false 2>&1) || [[ $said == *'have a resource type'* || $said == *Forbidden* ]] ||
      { echo "$said" >&2; return 1; }
  done
  remove pods,secrets,configmaps --timeout=60s
}
persist() {
  local delay
  for delay in ${delays.join(' ')}; do sleep "$delay"; sweep && return; done
  return 1
}
persist`;
}

/** The second round is for what a task was still making when the driver died. */
function releaseScript(whereabouts: Whereabouts, token: string): string {
  return `${sweepScript(whereabouts, token, [0, 1, 2, 4, 8, 15, 30, 60, 60, 60, 60])} && sleep 7 && persist\n`;
}

/** Rejects when it could not be shown that nothing is left. */
export async function sweep(whereabouts: Whereabouts, token: string): Promise<void> {
  const { execa } = await import('execa');
  const script = sweepScript(whereabouts, token, [0, 1]);
  const { failed, stderr } = await execa('bash', ['--norc', '-c', script], {
    detached: true,
    stdin: 'ignore',
    reject: false,
  });
  if (!failed) return;
  const what = ['pods,secrets,configmaps', '-l', `${Label.allocation}=${token}`];
  const command = ['kubectl', ...optionsOf(whereabouts.access), 'delete', ...what];
  throw new UserError(
    `Pods of this run may be left: ${stderr.trim().split('\n').at(-1)}\nRemove them with: ${commandLine(command)}`,
    ExitCode.unknown,
  );
}

async function settleKubernetes({ token, whereabouts }: Orphan): Promise<'gone' | 'unknown'> {
  const recorded = whereabouts as Whereabouts;
  try {
    // Finding nothing in another cluster of the same name would prove nothing.
    if (accessFor(recorded.access).server !== recorded.access.server) return 'unknown';
    await sweep(recorded, token);
    return 'gone';
  } catch (error) {
    if (error instanceof UserError) return 'unknown';
    throw error;
  }
}

const OWN_NAMESPACE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

type Wish = Partial<Access> & Pick<Access, 'extraArgs'>;

/** Settles what the defaults mean now, so that a later `kubectl config use-context` cannot turn us elsewhere. */
function accessFor(wish: Wish): Access {
  const files = wish.kubeconfig ?? (process.env.KUBECONFIG || join(homedir(), '.kube', 'config'));
  const kubeconfig = files
    .split(delimiter)
    .filter(Boolean)
    .map((file) => resolve(file))
    .join(delimiter);
  const { extraArgs } = wish;
  const args = ['config', 'view', '--minify', '--output=json', ...(wish.context ? [`--context=${wish.context}`] : [])];
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  const { status, stdout, stderr, error } = spawnSync('kubectl', args, { env, encoding: 'utf8' });
  if (status === 0) {
    const { contexts, clusters } = JSON.parse(stdout);
    const [{ name, context }] = contexts;
    const namespace = wish.namespace ?? (context.namespace || 'default');
    return { kubeconfig, context: name, server: clusters?.[0]?.cluster.server, namespace, extraArgs };
  }
  if (process.env.KUBERNETES_SERVICE_HOST && !wish.context && /current-context must exist/.test(stderr)) {
    const own = ifPresent(OWN_NAMESPACE, () => readFileSync(OWN_NAMESPACE, 'utf8').trim());
    return { kubeconfig, namespace: wish.namespace ?? own ?? 'default', extraArgs };
  }
  const why = /current-context must exist/.test(stderr)
    ? 'it is missing, or has no current context'
    : (error?.message ?? stderr.trim());
  throw new UserError(
    `No cluster can be taken from ${kubeconfig}: ${why}.\nChoose one with --kubeconfig and --kube-context.`,
  );
}
