import { randomBytes } from 'node:crypto';
import { liveDriver } from '../backends/shepherds.ts';
import { isDiskFull } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { markOfThisProcess } from '../common/processes.ts';
import { couldBeToken, isSecretSetting, showSecret, splitSetting } from '../common/secrets.ts';
import { diskFullError, Journal } from '../journal/journal.ts';
import type { RunRecord } from '../journal/records.ts';
import { namesOf, seal } from '../journal/sealed-settings.ts';
import { setsSecret } from '../recipe/secret-variables.ts';
import type { Recipe, RecipeRequest } from '../recipe/types.ts';

/** Holds the lease while `work` runs. If it fails, what it recorded without flushing is dropped. */
export async function withJournal<T>(stateDir: string, work: (journal: Journal) => Promise<T>): Promise<T> {
  await liveDriver(stateDir, { endsDeadLease: true });
  const journal = Journal.open(stateDir);
  journal.lease.onStopRequest(() => process.kill(process.pid, 'SIGTERM'));
  if (journal.torn > 0)
    remark(`The journal's last line was cut short by a crash, and has been dropped (${journal.torn} bytes).`);
  let result: T;
  try {
    result = await work(journal);
  } catch (error) {
    journal.abandon();
    try {
      journal.close();
    } catch {}
    throw isDiskFull(error) ? diskFullError((error as NodeJS.ErrnoException).path ?? stateDir) : error;
  }
  journal.close();
  return result;
}

export function runRecordOf(request: RecipeRequest, recipe: Recipe, { stateDir, inode }: Journal): RunRecord {
  // A list goes whole, since an option and its value may be two items. No command that reads the record needs it.
  const unlessSecret = (options: readonly string[] = []): readonly string[] => (showSecret(options) ? [] : options);
  const { set = [], artifacts = [], kube } = request;
  const isWithheld = (setting: string): boolean => isSecretSetting(setting) || setsSecret(setting, recipe);
  const kept = {
    set: set.filter((one) => !isWithheld(one)),
    artifacts: artifacts.filter((one) => !isSecretSetting(one)),
  };
  const isPlain = (setting: string): boolean => !couldBeToken(splitSetting(setting)[1]);
  return {
    t: 'run',
    id: randomBytes(5).toString('hex'),
    at: Date.now(),
    driver: markOfThisProcess(),
    stateDir,
    inode,
    request: {
      ...request,
      set: kept.set.filter(isPlain),
      artifacts: kept.artifacts.filter(isPlain),
      extraSallocArgs: unlessSecret(request.extraSallocArgs),
      extraDockerArgs: unlessSecret(request.extraDockerArgs),
      kube: kube?.extraArgs ? { ...kube, extraArgs: unlessSecret(kube.extraArgs) } : kube,
    },
    withheld: namesOf({ set: set.filter(isWithheld), artifacts: artifacts.filter(isSecretSetting) }),
    sealed: [...kept.set, ...kept.artifacts].every(isPlain) ? undefined : seal(kept),
  };
}
