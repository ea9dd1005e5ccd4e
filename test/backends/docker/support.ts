import { execFileSync } from 'node:child_process';
import { plain } from '../../sflow/support.ts';
import { requires } from '../../support/services.ts';

export const lab = requires('docker');
export const image = process.env.DOCKER_LAB_IMAGE;
export const backends = (fields) => ({ box: { type: 'docker', image, ...fields } });
export const docker = (...args) =>
  execFileSync('docker', args, { encoding: 'utf8', stdio: 'pipe' }).split('\n').filter(Boolean);
export const containers = () => docker('ps', '--all', '--format', '{{.Names}}');

export function onDocker(t, tasks, { backend, ...rest } = {}) {
  return plain(t, tasks, { backends: backends(backend), ...rest });
}
