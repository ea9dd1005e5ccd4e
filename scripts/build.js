// Bundles the CLI into dist/spflow.cjs, or the path given, with its heavy libraries in files beside it.
import { hash } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import './generate.js';
import { noticesOf } from './notices.js';
import { buildPage } from './page.js';
import { PREAMBLE } from './preamble.js';
import { wholeSchema } from './schema.js';
import { warm } from './warm.cjs';

const root = fileURLToPath(new URL('..', import.meta.url));
const outfile = resolve(root, process.argv[2] ?? 'dist/spflow.cjs');
const beside = (ending) => outfile.replace(/(\.cjs)?$/, ending);

// V8 pre-parses the whole of a file, so what few runs need stays out of the main one.
const apart = new Map([
  [join(root, 'src/uploads/libraries.ts'), beside('.s3.cjs')],
  [join(root, 'src/monitor/rasteriser.ts'), beside('.png.cjs')],
  [join(root, 'src/views/html/libraries.ts'), beside('.html.cjs')],
]);
const leaveApart = {
  name: 'leave-apart',
  setup({ onResolve }) {
    onResolve({ filter: /\/(libraries|rasteriser)\.ts$/ }, ({ path, resolveDir }) => {
      const file = apart.get(join(resolveDir, path));
      return file && { path: `./${basename(file)}`, external: true };
    });
  },
};

const page = await buildPage(root);
const common = {
  absWorkingDir: root,
  bundle: true,
  platform: 'node',
  target: 'node20',
  // CommonJS starts faster than a module, and esbuild still runs each import() only when it is reached.
  format: 'cjs',
  supported: { 'dynamic-import': false },
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  define: { 'import.meta.dirname': '__dirname', BUILT_PAGE: JSON.stringify(page.texts) },
  loader: { '.sh': 'text', '.wasm': 'binary', '.ttf': 'binary' },
  logLevel: 'warning',
  metafile: true,
};

const builds = await Promise.all([
  build({ ...common, entryPoints: ['src/cli/main.ts'], write: false, plugins: [leaveApart] }),
  ...[...apart].map(([entry, outfile]) => build({ ...common, entryPoints: [entry], outfile })),
]);

// The launcher reads the bundle as Latin-1, which is quickest. Only a regular expression can still hold anything wider.
const ascii = builds[0].outputFiles[0].text.replace(
  /[^\0-~]/g,
  (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`,
);
const wrapped = `(function (require, __dirname, __filename, module, exports) {${ascii}\n})`;
writeFileSync(beside('.main.cjs'), `// ${hash('sha256', ascii)}\n${wrapped}`);
writeFileSync(beside('.main.cache'), '');
writeFileSync(beside('.schema.json'), `${JSON.stringify(wholeSchema(), null, 2)}\n`);
const metafiles = [...builds, page].map(({ metafile }) => metafile);
writeFileSync(beside('.licences.txt'), noticesOf(metafiles, root));
writeFileSync(outfile, PREAMBLE + readFileSync(join(root, 'scripts/launcher.cjs')), { mode: 0o755 });
warm(outfile);
