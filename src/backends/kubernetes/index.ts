import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import type { KubernetesBackend } from '../../recipe/types.ts';
import type { BackendKind, Orphan, Provider, ProviderNeeds } from '../types.ts';
import type { Access } from './client/objects.ts';
import { takeLosses } from './pods/outputs.ts';
import { releaseScript, sweep, type Whereabouts } from './sweep.ts';

export const kubernetes: BackendKind<KubernetesBackend> = {
  traits: ({ sharedFiles }) => ({ mountsFiles: sharedFiles, whyNoShell: 'Kubernetes gives no shell on a node' }),
  provider: kubernetesProvider,
  settle: settleKubernetes,
  takeLosses,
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
  const { extraArgs, createArgs } = wish;
  const args = ['config', 'view', '--minify', '--output=json', ...(wish.context ? [`--context=${wish.context}`] : [])];
  const env = { ...process.env, KUBECONFIG: kubeconfig };
  const { status, stdout, stderr, error } = spawnSync('kubectl', args, { env, encoding: 'utf8' });
  if (status === 0) {
    const { contexts, clusters } = JSON.parse(stdout);
    const [{ name, context }] = contexts;
    const namespace = wish.namespace ?? (context.namespace || 'default');
    return { kubeconfig, context: name, server: clusters?.[0]?.cluster.server, namespace, extraArgs, createArgs };
  }
  if (process.env.KUBERNETES_SERVICE_HOST && !wish.context && /current-context must exist/.test(stderr)) {
    const own = ifPresent(OWN_NAMESPACE, () => readFileSync(OWN_NAMESPACE, 'utf8').trim());
    return { kubeconfig, namespace: wish.namespace ?? own ?? 'default', extraArgs, createArgs };
  }
  const why = /current-context must exist/.test(stderr)
    ? 'it is missing, or has no current context'
    : (error?.message ?? stderr.trim());
  throw new UserError(
    `No cluster can be taken from ${kubeconfig}: ${why}.\nChoose one with --kubeconfig and --kube-context.`,
  );
}
