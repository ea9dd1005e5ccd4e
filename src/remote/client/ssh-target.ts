import { hash } from 'node:crypto';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { UserError } from '../../common/errors.ts';
import { expandHome, hasEntry, writeWhole } from '../../common/files.ts';
import { configDir } from '../../common/package-root.ts';
import { remark } from '../../common/print.ts';
import { splitWords } from '../../recipe/extra-args.ts';
import { folderOf, HOST, loadTarget, type Target } from '../targets.ts';

/** An option of ssh whose value is the next word. */
const TAKES_VALUE = /^-[46AaCfGgKkMNnqsTtVvXxYy]*[BbcDEeFIiJLlmOoPpQRSWw]$/;
const TAKES_STDIN = /^-[46AaCGgKkMqsTVvXxYy]*[fNnt]/;

/**
 * The target for `--ssh 'HOST OPTIONS'`. It is written down once, so that every command that takes `--target` reaches
 * its runs, and so that the user can give it a hook.
 */
export function targetOver(connection: string, root = '~/spflow'): Target {
  const words = (splitWords(connection) ?? []).map(expandHome);
  const isValue = (index: number): boolean => TAKES_VALUE.test(words[index - 1] ?? '');
  const hosts = words.flatMap((word, index) => (word.startsWith('-') || isValue(index) ? [] : index));
  const host = words[hosts[0] ?? -1] ?? '';
  if (hosts.length !== 1 || !HOST.test(host))
    throw new UserError("--ssh takes one host and options of ssh, as in --ssh 'me@login -p 2222'.");
  const refused = words.find((word, index) => !isValue(index) && TAKES_STDIN.test(word));
  if (refused) throw new UserError(`--ssh cannot take ${refused}: spflow talks over stdin, without a terminal.`);
  const dir = `${root.replace(/\/+$/, '')}/{project}`;
  folderOf(dir, '--ssh-remote-root');

  const settings = { kind: 'workstation', host, ssh_args: words.filter((_, index) => index !== hosts[0]), dir };
  const name = `ssh-${host.replace(/.*@/, '')}-${hash('sha256', JSON.stringify(settings)).slice(0, 6)}`;
  const file = join(configDir(), 'targets', `${name}.yaml`);
  if (!hasEntry(file)) {
    writeWhole(file, `${stringify(settings)}# hook: [module load nodejs]\n`, { mode: 0o600 });
    remark(`This connection is now the target ${name}: ${file}`);
  }
  return loadTarget(name);
}
