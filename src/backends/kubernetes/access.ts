import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { ifPresent } from '../../common/files.ts';
import type { Access } from './client/objects.ts';

const OWN_NAMESPACE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

type Wish = Partial<Access> & Pick<Access, 'extraArgs'>;

/** Settles what the defaults mean now, so that a later `kubectl config use-context` cannot turn us elsewhere. */
export function accessFor(wish: Wish): Access {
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
