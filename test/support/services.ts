import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

// Tests started inside a real job must not mistake that job's id for one of the lab's.
for (const name of Object.keys(process.env)) {
  if (/^(SLURMD?|SRUN|SALLOC|SBATCH|SQUEUE|SCANCEL|SINFO)_/.test(name) && name !== 'SLURM_CONF')
    delete process.env[name];
}
// With an empty configuration Slurm's programs fail at once, whatever cluster this machine belongs to.
if (!isLabConfiguration(process.env.SLURM_CONF)) process.env.SLURM_CONF = '/dev/null';

// Nor can a test reach this user's own Docker daemon, cluster or buckets.
const { env } = process;
const isOfLab = (path = '/dev/null/none') => fs.existsSync(join(dirname(path), '.lab'));
const hasDockerLab = Boolean(env.DOCKER_LAB_IMAGE) && isOfLab(env.DOCKER_HOST?.replace('unix://', ''));
const hasKubeLab = Boolean(env.KUBE_LAB_IMAGE) && isOfLab(env.KUBECONFIG);
const hasS3Lab = /^http:\/\/127\.0\.0\.1:/.test(env.S3_LAB_ENDPOINT ?? '') && env.AWS_ACCESS_KEY_ID === 'spflow-lab';
for (const name of Object.keys(env)) {
  if (/^(DOCKER_CONTEXT$|KUBERNETES_SERVICE_)/.test(name) || (!hasS3Lab && name.startsWith('AWS_'))) delete env[name];
}
if (!hasDockerLab) env.DOCKER_HOST = 'unix:///dev/null/docker.sock';
if (!hasKubeLab) env.KUBECONFIG = fileURLToPath(new URL('no-cluster.yaml', import.meta.url));
Object.assign(env, {
  // Nor this user's targets and site policy.
  SPFLOW_CONFIG_DIR: '/dev/null/spflow',
  SPFLOW_POLICY: '',
  SPFLOW_CONDA_DIR: '/dev/null/conda',
  AWS_EC2_METADATA_DISABLED: 'true',
  AWS_CONFIG_FILE: '/dev/null',
  AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
});

function isLabConfiguration(path) {
  return (
    path !== undefined &&
    fs.existsSync(path) &&
    fs.existsSync(join(dirname(path), 'lab.lock')) &&
    fs.readFileSync(path, 'utf8').startsWith('ClusterName=lab\nSlurmctldHost=localhost(127.0.0.1)\n')
  );
}

/** The conda environment that `test/lab/programs` makes under this name. */
export function installed(name) {
  return join(env.LAB_TOOLS ?? join(env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'spflow-lab'), name, 'env');
}

/** The SPFLOW_CONDA_DIR in which `test/lab/programs` has spflow build the lensing recipe's environment. */
export const lensingStore = dirname(installed('lensing-store'));

export function lensingPrograms() {
  const folders = fs.existsSync(lensingStore) ? fs.readdirSync(lensingStore) : [];
  return folders.map((name) => join(lensingStore, name, 'env/bin')).find((bin) => fs.existsSync(join(bin, 'psfex')));
}

function succeeds(program, ...args) {
  return spawnSync(program, args, { stdio: 'ignore' }).status === 0;
}

function canMountTmpfs() {
  const dir = fs.mkdtempSync(join(tmpdir(), 'spflow-tmpfs-'));
  const mounted = succeeds('mount', '-t', 'tmpfs', '-o', 'size=64k', 'tmpfs', dir) && succeeds('umount', dir);
  fs.rmdirSync(dir);
  return mounted;
}

function canInstallOffline() {
  const dir = fs.mkdtempSync(join(tmpdir(), 'spflow-npm-'));
  for (const name of ['package.json', 'package-lock.json'])
    fs.copyFileSync(new URL(`../../${name}`, import.meta.url), join(dir, name));
  const isCached = succeeds('npm', 'ci', '--prefix', dir, '--offline', '--include=dev', '--ignore-scripts');
  fs.rmSync(dir, { recursive: true });
  return isCached;
}

const services = {
  slurm: {
    present: () => isLabConfiguration(process.env.SLURM_CONF) && succeeds('squeue', '--noheader'),
    otherwise: 'SLURM_CONF names no running lab (see test/lab/README.md)',
  },
  apptainer: {
    present: () => fs.existsSync(process.env.APPTAINER_LAB_SANDBOX ?? '') && succeeds('apptainer', '--version'),
    otherwise: 'there is no Apptainer lab (see test/lab/README.md)',
  },
  docker: {
    present: () => hasDockerLab && succeeds('docker', 'image', 'inspect', env.DOCKER_LAB_IMAGE),
    otherwise: 'there is no Docker lab (see test/lab/README.md)',
  },
  kubernetes: {
    present: () => hasKubeLab && succeeds('kubectl', 'get', '--raw', '/readyz'),
    otherwise: 'there is no Kubernetes lab (see test/lab/README.md)',
  },
  s3: {
    present: () => hasS3Lab && succeeds('curl', '-fs', '--noproxy', '*', `${env.S3_LAB_ENDPOINT}/minio/health/live`),
    otherwise: 'there is no S3 lab (see test/lab/README.md)',
  },
  ssh: {
    present: () => isOfLab(env.SSH_LAB_CONFIG) && succeeds('ssh', '-n', '-F', env.SSH_LAB_CONFIG, 'lab', 'true'),
    otherwise: 'there is no ssh lab (see test/lab/README.md)',
  },
  jinja2: {
    present: () => succeeds('/usr/bin/python3', '-c', 'import jinja2'),
    otherwise: '/usr/bin/python3 cannot import jinja2',
  },
  python: { present: () => succeeds('python3', '-c', ''), otherwise: 'python3 is not on the PATH' },
  aligners: {
    present: () => succeeds('sh', '-c', 'command -v bwa && command -v samtools && command -v bcftools'),
    otherwise: 'bwa, samtools or bcftools is not on the PATH',
  },
  sqlite3: { present: () => succeeds('sqlite3', '-version'), otherwise: 'sqlite3 is not on the PATH' },
  tmux: { present: () => succeeds('tmux', '-V'), otherwise: 'tmux is not on the PATH' },
  strace: {
    present: () => succeeds('strace', '-qq', '-o', '/dev/null', 'true'),
    otherwise: 'strace does not work here',
  },
  zsh: { present: () => succeeds('zsh', '--version'), otherwise: 'zsh is not on the PATH' },
  fish: { present: () => succeeds('fish', '--version'), otherwise: 'fish is not on the PATH' },
  chromium: { present: () => succeeds('chromium', '--version'), otherwise: 'chromium is not on the PATH' },
  lensing: {
    present: () => lensingPrograms() !== undefined,
    otherwise: 'the lensing programs are not installed (see test/lab/README.md)',
  },
  micromamba: { present: () => succeeds('micromamba', '--version'), otherwise: 'micromamba is not on the PATH' },
  conda: {
    present: () => fs.existsSync(join(installed('conda'), 'bin/mamba')),
    otherwise: 'conda and mamba are not installed (see test/lab/README.md)',
  },
  'newest-node': {
    present: () => fs.existsSync(join(installed('newest-node'), 'bin/node')),
    otherwise: 'the newest Node is not installed (see test/lab/README.md)',
  },
  git: { present: () => succeeds('git', 'rev-parse', '--git-dir'), otherwise: 'this is no git checkout' },
  'npm-cache': { present: canInstallOffline, otherwise: 'npm has not cached every dependency; run "npm ci"' },
  tmpfs: { present: canMountTmpfs, otherwise: 'this user may not mount a tmpfs' },
  corpus: {
    present: () => fs.existsSync(join(process.env.SPFLOW_SFLOW_CORPUS ?? '/dev/null', 'expected.json')),
    otherwise: "SPFLOW_SFLOW_CORPUS names no folder of sflow's recipes",
  },
};
const found = new Map();

export function isPresent(name) {
  if (!services[name]) throw new Error(`unknown service "${name}"; there are ${Object.keys(services).join(', ')}`);
  if (!found.has(name)) found.set(name, services[name].present());
  return found.get(name);
}

/** Options for `test` that skip it when a service is missing. CI allows no skip. */
export function requires(...names) {
  const reasons = names.filter((name) => !isPresent(name)).map((name) => services[name].otherwise);
  if (reasons.length === 0) return {};
  const why = reasons.join('; ');
  if (process.env.CI) throw new Error(`CI skips no test, but ${why}`);
  // scripts/test.js lists these at the end.
  if (process.env.SPFLOW_TEST_SKIPS) fs.appendFileSync(process.env.SPFLOW_TEST_SKIPS, `${process.argv[1]}\t${why}\n`);
  return { skip: why };
}

/** The lab's jobs of this name that are pending, running or still completing. */
export function queuedJobs(jobName) {
  const args = ['--noheader', `--name=${jobName}`, '--format=%i|%T|%N|%r|%k'];
  return execFileSync('squeue', args, { encoding: 'utf8' })
    .split('\n')
    .filter(Boolean)
    .map((row) => {
      const [id, state, nodes, reason, comment] = row.split('|');
      return { id, state, nodes, reason, comment };
    });
}
