import { type JsonOptions, printResult } from '../../common/print.ts';
import { counted } from '../../common/words.ts';
import { install, type SyncOptions, sync } from '../../remote/client/sync.ts';
import { installation } from '../../remote/installation.ts';
import { sourceText } from '../../remote/server/sync.ts';
import { loadTarget } from '../../remote/targets.ts';

export async function main(
  options: SyncOptions & JsonOptions & { target: string; onlySpflow?: boolean },
): Promise<void> {
  const target = loadTarget(options.target);
  if (options.onlySpflow) await install(target);
  const synced = options.onlySpflow ? undefined : await sync(target, options);
  const { wanted: sent = [], deleted = [], stamp = null } = synced ?? {};
  const spflow = installation().id;
  await printResult(options, { target: target.name, spflow, source: stamp, sent, deleted }, () => [
    stamp
      ? `Synced ${sourceText(stamp)} to ${target.host}:${target.dir}: ${counted(sent.length, 'file')} sent, ${deleted.length} deleted.`
      : `${target.name} has spflow ${spflow}.`,
  ]);
}
