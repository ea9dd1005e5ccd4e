import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ifPresent } from '../common/files.ts';
import { quote } from '../common/shell.ts';

/** Does what `conda activate` does, for nodes and containers that have no conda. `own` are the file's variables. */
export function activationScript(prefix: string, own: Readonly<Record<string, string>>): string {
  const filesIn = (folder: string, ending: string): string[] => {
    const path = join(prefix, 'etc/conda', folder);
    const names = ifPresent(path, () => readdirSync(path)) ?? [];
    return names.flatMap((name) => (name.endsWith(ending) ? join(path, name) : [])).sort();
  };
  const ofPackages = filesIn('env_vars.d', '.json').map((path) => JSON.parse(readFileSync(path, 'utf8')));
  // Without the first, what "pip install --user" left in the home folder would go before the environment's packages.
  const variables = Object.assign({ PYTHONNOUSERSITE: '1', CONDA_PREFIX: prefix }, ...ofPackages, own);
  return [
    `[ -d ${quote(join(prefix, 'conda-meta'))} ] || return 1`,
    `export PATH=${quote(join(prefix, 'bin'))}:"$PATH"`,
    ...Object.entries(variables).map(([name, value]) => `export ${quote(`${name}=${value}`)}`),
    // Packages write these for a shell without -e or -u.
    '_sp_options=$-; set +u',
    ...filesIn('activate.d', '.sh').map((path) => `. ${quote(path)} || :`),
    'case $_sp_options in *u*) set -u ;; esac',
    '',
  ].join('\n');
}
