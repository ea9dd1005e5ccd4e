// Runs the tests, or the files given, with every lab that is installed here (test/lab/README.md).
import { spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { constants } from 'node:os';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { tsImport } from 'tsx/esm/api';

const root = fileURLToPath(new URL('..', import.meta.url));
const { isPresent } = await tsImport('../test/support/services.ts', import.meta.url);
const given = process.argv.slice(2).map((path) => resolve(process.env.INIT_CWD ?? '.', path));
const files = (given.length > 0 ? given : [join(root, 'test')]).flatMap(testFilesIn);

/**
 * Folders whose files run one at a time, because they share a lab. A heavy lab is up only while its folder runs.
 * The two lists have no lab in common, and run side by side.
 */
const IN_TURN = [
  { 'backends/slurm': [], 'recovery/jobs': [], 'operators/ssh': ['ssh'], remote: ['ssh'] },
  { 'backends/docker': ['docker'], uploads: ['s3'], 'backends/kubernetes': ['kubernetes'] },
];
const WITH_OWN_LABS = 'recovery/slurm';
const folderOf = (file) => relative(join(root, 'test'), dirname(file));
const filesOf = (folder) => files.filter((file) => folderOf(file) === folder);

// A new folder each time, so nothing is inherited from a run that was killed. Slurm's sockets need a short path.
const scratch = fs.mkdtempSync('/tmp/spflow-labs-');
const skips = join(scratch, 'skips');
const failures = fs.mkdtempSync(join(scratch, 'failures-'));
const notStarted = [];
const running = new Set();
let interruption;
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => {
    interruption = signal;
    for (const child of running) child.kill(signal);
  });
}

try {
  const passed = await withLabs(['slurm', 'apptainer'], { ...process.env, SPFLOW_TEST_SKIPS: skips }, runAll);
  reportSkips();
  for (const name of fs.readdirSync(failures)) process.stdout.write(fs.readFileSync(join(failures, name)));
  console.log(passed ? 'The tests passed.' : 'The tests FAILED.');
  process.exitCode = interruption ? 128 + constants.signals[interruption] : Number(!passed);
} finally {
  fs.rmSync(scratch, { recursive: true, force: true });
}

async function runAll(env) {
  // These start Slurm labs of their own and mostly wait, so they run beside the rest.
  const faults = reportingLater('faults', (output) => runTests(filesOf(WITH_OWN_LABS), 2, env, output));
  const special = new Set([WITH_OWN_LABS, ...IN_TURN.flatMap(Object.keys)]);
  const apart = files.filter((file) => !special.has(folderOf(file)));
  const passed = [await runTests(apart, 2, env)];
  const second = reportingLater('second', (output) => runInTurn(IN_TURN[1], env, output));
  passed.push(await runInTurn(IN_TURN[0], env), await second(), await faults());
  return passed.every(Boolean);
}

async function runInTurn(labsByFolder, env, output) {
  const passed = [];
  for (const [folder, labs] of Object.entries(labsByFolder)) {
    const paths = filesOf(folder);
    if (paths.length > 0) passed.push(await withLabs(labs, env, (labEnv) => runTests(paths, 1, labEnv, output)));
  }
  return passed.every(Boolean);
}

/** Starts `run`. The function that it gives waits for the end, and then prints the report. */
function reportingLater(name, run) {
  const report = join(scratch, name);
  const running = run(fs.openSync(report, 'a'));
  return async () => {
    const passed = await running;
    process.stdout.write(fs.readFileSync(report));
    return passed;
  };
}

function testFilesIn(path) {
  if (!fs.statSync(path).isDirectory()) return [path];
  const names = fs.readdirSync(path, { recursive: true }).filter((name) => name.endsWith('.test.ts'));
  return names.sort().map((name) => join(path, name));
}

/** Calls `work` with the environment of the labs. One that the caller has started is used as it is. */
async function withLabs([name, ...others], env, work) {
  if (name === undefined) return work(env);
  if (interruption || isPresent(name)) return withLabs(others, env, work);
  const script = join(root, 'test/lab', `${name === 'kubernetes' ? 'kube' : name}-lab`);
  const dir = join(scratch, name);
  const up = '"$0" check && settings=$("$0" up "$1") && eval "$settings" && env -0';
  try {
    const { status, stdout, stderr } = spawnSync('bash', ['-c', up, script, dir], { env, encoding: 'utf8' });
    if (status !== 0) {
      notStarted.push(stderr.trim());
      console.error(notStarted.at(-1));
    }
    const variables = [...stdout.matchAll(/([^=\0]+)=([^\0]*)/g)].map(([, variable, value]) => [variable, value]);
    return await withLabs(others, status === 0 ? Object.fromEntries(variables) : env, work);
  } finally {
    if (fs.existsSync(dir)) spawnSync(script, ['down', dir], { stdio: 'inherit' });
  }
}

async function runTests(paths, concurrency, env, output = 'inherit') {
  if (interruption) return false;
  if (paths.length === 0) return true;
  const reporters = [
    ['spec', 'stdout'],
    ['./scripts/failures-reporter.js', join(failures, randomUUID())],
  ].flatMap(([reporter, to]) => [`--test-reporter=${reporter}`, `--test-reporter-destination=${to}`]);
  const args = ['--import', 'tsx', '--test', ...reporters, `--test-concurrency=${concurrency}`, ...paths];
  const child = spawn(process.execPath, args, { cwd: root, env, stdio: ['ignore', output, output] });
  running.add(child);
  const [code] = await once(child, 'exit');
  running.delete(child);
  return code === 0;
}

function reportSkips() {
  if (!fs.existsSync(skips)) return console.log('\nNo suite was skipped.');
  console.log('\nSkipped, in whole or in part:');
  for (const line of new Set(fs.readFileSync(skips, 'utf8').trimEnd().split('\n').sort())) {
    const [file, why] = line.split('\t');
    console.log(`  ${relative(root, file)}: ${why}`);
  }
  for (const why of notStarted) console.log(why);
}
