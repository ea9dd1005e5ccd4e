import type { KubernetesBackend } from '../../recipe/types.ts';
import type { BackendKind, Provider, ProviderNeeds } from '../types.ts';
import { accessFor } from './access.ts';
import { releaseScript, settleKubernetes, type Whereabouts } from './sweep.ts';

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
