import { spawn } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import './services.ts';

export const repository = fileURLToPath(new URL('../..', import.meta.url));
export const bundle = process.env.SPFLOW_TEST_BUNDLE ?? join(repository, 'dist/spflow.cjs');

/** Resolves with the first truthy value of `condition`, for events that only show on disk or in a queue. */
export async function until(condition, what = String(condition)) {
  for (const deadline = Date.now() + 90_000; Date.now() < deadline; await pause(10)) {
    const value = await condition();
    if (value) return value;
  }
  throw new Error(`gave up waiting for ${what}`);
}

/**
 * A temporary folder in which to run the built CLI, removed after the test.
 * `files` maps paths to text, or to objects that are written as YAML. It is made `under` a folder, and `spflow` is the
 * command that starts the CLI.
 */
export function workspace(
  t,
  files = {},
  { name = 'work', env = {}, under = tmpdir(), spflow = [process.execPath, bundle] } = {},
) {
  const top = fs.realpathSync(fs.mkdtempSync(join(under, 'spflow-test-')));
  const dir = join(top, name);
  const started = [];
  fs.mkdirSync(dir);
  t.after(async () => {
    for (const { child } of started) child.kill('SIGTERM');
    await Promise.all(started.map(({ result }) => result));
    fs.rmSync(top, { recursive: true, force: true, maxRetries: 5 });
  });

  const place = {
    dir,
    env: { ...process.env, NO_COLOR: '1', NODE_EXTRA_CA_CERTS: undefined, ...env },
    path: (...parts) => join(dir, ...parts),
    exists: (path) => fs.existsSync(join(dir, path)),
    read: (path) => fs.readFileSync(join(dir, path), 'utf8'),
    lines: (path) => (place.exists(path) ? place.read(path).split('\n').filter(Boolean) : []),
    remove: (path) => fs.rmSync(join(dir, path), { recursive: true }),
    write(path, content) {
      const isText = typeof content === 'string' || Buffer.isBuffer(content);
      fs.mkdirSync(dirname(join(dir, path)), { recursive: true });
      fs.writeFileSync(join(dir, path), isText ? content : stringify(content, { aliasDuplicateObjects: false }));
    },
    /** Starts spflow in a process group of its own. `output()` is what it has printed so far. */
    start(...args) {
      const options = { cwd: dir, env: place.env, detached: true, stdio: ['ignore', 'pipe', 'pipe'] };
      const child = spawn(spflow[0], [...spflow.slice(1), ...args], options);
      const text = { stdout: '', stderr: '' };
      for (const stream of ['stdout', 'stderr']) {
        child[stream].setEncoding('utf8').on('data', (chunk) => {
          text[stream] += chunk;
        });
      }
      const output = () => text.stdout + text.stderr;
      const result = new Promise((resolve) => {
        child.on('close', (code, signal) => resolve({ code, signal, ...text, output: output() }));
      });
      started.push({ child, result });
      return { child, result, output };
    },
    spflow: (...args) => place.start(...args).result,
    /** Runs spflow and fails the test, showing its output, unless it exits with `code`. */
    async exits(code, ...args) {
      const result = await place.spflow(...args);
      if (result.code !== code) {
        throw new Error(`spflow ${args.join(' ')}: exit ${result.code}, not ${code}\n${result.output}`);
      }
      return result;
    },
    ok: (...args) => place.exits(0, ...args),
    json: async (...args) => JSON.parse((await place.ok(...args, '--json')).stdout),
  };
  for (const [path, content] of Object.entries(files)) place.write(path, content);
  return place;
}
