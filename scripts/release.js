// Writes a release into dist/release: npm's tarball, and the same as one file that needs only Node.
import { execFileSync } from 'node:child_process';
import { hash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { build } from 'esbuild';
import { create, extract } from 'tar';
import { noticesOf } from './notices.js';
import { PREAMBLE } from './preamble.js';

const root = join(import.meta.dirname, '..');
const folder = join(root, 'dist/release');
mkdirSync(folder, { recursive: true });
const packed = execFileSync('npm', ['pack', '--json', '--ignore-scripts', '--pack-destination', folder], {
  cwd: root,
  encoding: 'utf8',
});
const [{ filename, version, files }] = Object.values(JSON.parse(packed));
const file = join(folder, filename);

// The scripts serve a clone and an install from git. The tarball is built already, and npm would warn of its `prepare`.
const cwd = mkdtempSync(join(tmpdir(), 'spflow-release-'));
await extract({ file, cwd });
const manifest = join(cwd, 'package/package.json');
const { scripts: _scripts, devDependencies: _tools, ...kept } = JSON.parse(readFileSync(manifest, 'utf8'));
writeFileSync(manifest, `${JSON.stringify(kept, null, 2)}\n`);
const { mtime } = statSync(join(cwd, 'package/LICENSE'));
await create(
  { file, cwd, gzip: { level: 9 }, portable: true, mtime },
  files.map(({ path }) => `package/${path}`),
);
rmSync(cwd, { recursive: true });
const tarball = readFileSync(file);

const { outputFiles, metafile } = await build({
  entryPoints: ['scripts/unpacker.cjs'],
  bundle: true,
  platform: 'node',
  // Old enough for any Node to parse it and reach the preamble's message.
  target: 'node10',
  minify: true,
  define: { VERSION: JSON.stringify(version), DIGEST: JSON.stringify(hash('sha256', tarball)) },
  absWorkingDir: root,
  metafile: true,
  write: false,
});
const single = join(folder, filename.replace(/\.tgz$/, '.cjs'));
const notices = noticesOf([metafile], root).replace(/^/gm, '// ');
writeFileSync(single, `${PREAMBLE}${outputFiles[0].text}${notices}\n//${tarball.toString('base64')}\n`, {
  mode: 0o755,
});
console.log([file, single].join('\n'));
