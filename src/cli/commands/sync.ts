import { ExitCode } from '../../common/errors.ts';
import { type JsonOptions, print, printJson, wantsJson } from '../../common/print.ts';
import { counted } from '../../common/words.ts';
import { install, type SyncOptions, sync } from '../../remote/client/sync.ts';
import { installation } from '../../remote/installation.ts';
import { sourceText } from '../../remote/server/sync.ts';
import { loadTarget } from '../../remote/targets.ts';

export async function main(
  options: SyncOptions & JsonOptions & { target: string; onlySpflow?: boolean },
): Promise<ExitCode> {
  const target = loadTarget(options.target);
  if (options.onlySpflow) await install(target);
  const {
    wanted: sent,
    deleted,
    stamp,
  } = options.onlySpflow ? { wanted: [], deleted: [], stamp: null } : await sync(target, options);
  const spflow = installation().id;
  if (wantsJson(options)) await printJson({ target: target.name, spflow, source: stamp, sent, deleted }, options.query);
  else if (!stamp) print(`${target.name} has spflow ${spflow}.`);
  else
    print(
      `Synced ${sourceText(stamp)} to ${target.host}:${target.dir}: ${counted(sent.length, 'file')} sent, ${deleted.length} deleted.`,
    );
  return ExitCode.done;
}
