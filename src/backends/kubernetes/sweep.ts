import { ExitCode, UserError } from '../../common/errors.ts';
import { commandLine, quote } from '../../common/shell.ts';
import { type Access, Label, optionsOf } from './client/objects.ts';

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
export function releaseScript(whereabouts: Whereabouts, token: string): string {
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
