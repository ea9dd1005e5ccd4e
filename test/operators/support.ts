import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import '../support/text-modules.ts';

export const { commandFor, needsOwnStep, programsOf, stripCompletion } = await import('../../src/operators/index.ts');

export const bash = { type: 'bash' };
export const python = { type: 'python', pythonExec: 'python3', extraArgs: [] };
export const srun = (fields = {}, more = {}) => ({ type: 'srun', fields, containerMounts: [], extraArgs: [], ...more });

export function apptainer(settings = {}) {
  const image = process.env.APPTAINER_LAB_SANDBOX ?? 'image.sif';
  return { type: 'apptainer', image, binds: [], cleanEnv: true, extraArgs: [], ...settings };
}

export function launch(script, more = {}) {
  const defaults = { name: 'psf[210.290]', setup: '', grace: 5, shellOptions: [], env: {}, cwd: '/', mounts: [] };
  return { ...defaults, site: { hosts: [], gpus: [] }, usesGpus: false, script, ...more };
}

/** Values that a shell, srun or Apptainer would change if it read them as anything but text. */
export const awkward = {
  QUOTES: `it's "so" \\" \\`,
  COMMAS: 'a=1,B=2,',
  LINES: '\none\n\ntwo\n',
  CODE: '$(echo ran) `echo ran` $HOME ${PATH} !! *',
  EMPTY: '',
  WIDE: ' é 星 🔭\t',
};
/** Prints them on one line, as `awkwardAsHex` has them. */
export const printAwkward = `printf '%s|' ${Object.keys(awkward)
  .map((name) => `"\${${name}?}"`)
  .join(' ')} | od -An -v -tx1 | tr -d ' \\n'; echo`;
export const awkwardAsHex = Buffer.from(`${Object.values(awkward).join('|')}|`).toString('hex');

/** Longer than one variable may be, with characters of every width across the cuts. It prints its last line number. */
export const longScript = `${`: ${'é🔭x'.repeat(100)}\n`.repeat(400)}echo "$LINENO \${!SPFLOW_SCRIPT_*}\${!SPFLOW_SETUP_*}\${!SPFLOW_STEP_*}\${!APPTAINERENV_*}"`;

export function start(settings, attempt, env = process.env, cwd = attempt.cwd) {
  const command = commandFor(settings, attempt);
  const options = { cwd, env: { ...env, ...command.env }, stdio: ['ignore', 'pipe', 'pipe'] };
  const child = spawn(command.argv[0], command.argv.slice(1), options);
  const closed = new Promise((resolve, reject) => child.on('error', reject).on('close', resolve));
  const result = Promise.all([closed, text(child.stdout), text(child.stderr)]);
  return { child, result: result.then(([code, stdout, stderr]) => ({ code, stdout, stderr })) };
}

export const run = (...args) => start(...args).result;
