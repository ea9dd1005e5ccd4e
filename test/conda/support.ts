import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { pathToFileURL } from 'node:url';
import { workspace } from '../support/workspace.ts';

const FILES = {
  'bin/greet': (version) => `#!/bin/sh\necho "greet ${version}"\n`,
  'etc/conda/activate.d/greet.sh': () => 'export GREETED="yes$NEVER_SET"; false\n',
  'etc/conda/env_vars.d/greet.json': () => '{"GREET_HOME": "from the package"}',
};
/** Waits inside the installation while the file that $HOLD names exists, and says so in HOLD.pid. */
const POST_LINK = '[ ! -e "$HOLD" ] || echo $$ > "$HOLD.pid"; while [ -e "$HOLD" ]; do sleep 0.05; done\n';

function addPackage(place, version) {
  const index = {
    name: 'greet',
    version,
    build: '0',
    build_number: 0,
    depends: [],
    noarch: 'generic',
    subdir: 'noarch',
  };
  const [source, name] = [`source/${version}`, `greet-${version}-0.tar.bz2`];
  const files = { ...FILES, 'bin/.greet-post-link.sh': () => POST_LINK };
  for (const [path, text] of Object.entries(files)) place.write(`${source}/${path}`, text(version));
  chmodSync(place.path(source, 'bin/greet'), 0o755);
  const paths = Object.keys(files).map((path) => {
    const bytes = readFileSync(place.path(source, path));
    const sha256 = createHash('sha256').update(bytes).digest('hex');
    return { _path: path, path_type: 'hardlink', sha256, size_in_bytes: bytes.length };
  });
  place.write(`${source}/info/index.json`, JSON.stringify(index));
  place.write(`${source}/info/files`, `${Object.keys(files).join('\n')}\n`);
  place.write(`${source}/info/paths.json`, JSON.stringify({ paths, paths_version: 1 }));
  execFileSync('tar', ['-cjf', place.path('channel/noarch', name), '-C', place.path(source), 'info', 'bin', 'etc']);
  const bytes = readFileSync(place.path('channel/noarch', name));
  const [md5, sha256] = ['md5', 'sha256'].map((kind) => createHash(kind).update(bytes).digest('hex'));
  return [name, { ...index, size: bytes.length, md5, sha256 }];
}

/** A home with an empty store, and a folder that serves as a channel with `greet` 1 and 2, so that no test needs a network. */
export function site(t) {
  const place = workspace(t, { 'channel/noarch/repodata.json': '', 'condarc.yml': 'channels: []\n' });
  const packages = Object.fromEntries(['1', '2'].map((version) => addPackage(place, version)));
  place.write('channel/noarch/repodata.json', JSON.stringify({ info: { subdir: 'noarch' }, packages }));
  const channel = pathToFileURL(place.path('channel')).href;
  const env = {
    HOME: place.path('home'),
    HOLD: place.path('hold'),
    SPFLOW_CONDA_DIR: place.path('store'),
    MAMBA_ROOT_PREFIX: place.path('root'),
    CONDA_PKGS_DIRS: place.path('root/pkgs'),
    CONDARC: place.path('condarc.yml'),
    CONDA_OFFLINE: 'true',
    // Offline, conda's default solver does not read even a folder.
    CONDA_SOLVER: 'classic',
    MAMBA_EXE: undefined,
    CONDA_EXE: undefined,
  };
  place.write('home/.keep', '');
  return {
    ...place,
    channel,
    environment: (version, rest = {}) => ({
      channels: [channel],
      dependencies: [`greet=${version}`],
      ...rest,
    }),
    project: (files, own = {}) => workspace(t, files, { name: "Ada's work", env: { ...env, ...own } }),
    builds: () =>
      (place.exists('store') ? readdirSync(place.path('store'), { recursive: true }) : []).filter((path) =>
        /^\w+\/build-\w+$/.test(path),
      ),
  };
}

/** A campaign whose one task appends what `greet` prints to `said`. */
export const greeting = (task = {}, rest = {}) => ({
  campaign: {},
  workflow: { name: 'w', conda: 'env.yml', tasks: { say: { script: ['greet >> said'], ...task } } },
  ...rest,
});
