import { posix } from 'node:path';
import { UserError } from '../common/errors.ts';
import { quote } from '../common/shell.ts';
import type { ApptainerSettings } from '../recipe/types.ts';
import { withBackground } from './background.ts';
import { type Bind, bindFlags, withAutomaticBinds } from './binds.ts';
import { RANK_VARIABLES } from './completion.ts';
import { afterSetup, lines, scriptOf, shell } from './shell.ts';
import type { Command, Launch } from './types.ts';

// In `env` these describe the image. On the host they would keep bash and Apptainer from starting.
const IMAGE_ONLY = new Set(['PATH', 'LD_LIBRARY_PATH', 'LD_PRELOAD']);
// Slurm sets these for NVIDIA's, AMD's and Intel's GPUs. Without its own, a container would use all that the node has.
const GPU_MASKS = ['CUDA_VISIBLE_DEVICES', 'ROCR_VISIBLE_DEVICES', 'GPU_DEVICE_ORDINAL', 'ZE_AFFINITY_MASK'];

export function apptainerCommand(settings: ApptainerSettings, launch: Launch): Command {
  // Apptainer refuses APPTAINERENV_HOME.
  const { HOME: home, ...passed } = launch.env;
  const script = `${home === undefined ? '' : `export HOME=${quote(home)}; `}${scriptOf(launch)}`;
  // The image is unmounted when its first process ends.
  const inner = withBackground(shell('SCRIPT', script, launch.name, launch.shellOptions), launch, false);
  const declared = settings.binds.map((text) => parseBind(text, launch));
  const argv = [
    'apptainer',
    'exec',
    // Without it, Apptainer runs the `$(...)` in a value.
    '--no-eval',
    ...(settings.cleanEnv ? ['--cleanenv'] : []),
    ...(launch.usesGpus && !settings.extraArgs.includes('--rocm') ? ['--nv'] : []),
    ...(settings.home === undefined ? [] : ['--home', settings.home]),
    ...withAutomaticBinds(declared, launch, true).flatMap(bindFlags),
    '--pwd',
    launch.cwd,
    ...settings.extraArgs,
    settings.image,
    ...inner.argv,
  ];
  const env = Object.fromEntries([
    ...Object.entries(launch.env).filter(([name]) => !IMAGE_ONLY.has(name)),
    ...Object.entries({ ...passed, ...inner.env }).map(([name, value]) => [`APPTAINERENV_${name}`, value]),
  ]);
  // These are only known once the step has started.
  const late = [...GPU_MASKS, ...(launch.step ? Object.keys(RANK_VARIABLES) : [])];
  const exports = late.map((name) => `[[ ! \${${name}+set} ]] || export APPTAINERENV_${name}="$${name}"`);
  return afterSetup(lines(launch.setup, ...exports), launch, { argv, env });
}

function parseBind(text: string, launch: Launch): Bind {
  const [source = '', target, mode = 'rw', ...rest] = text.split(':');
  if (source === '' || rest.length > 0 || !['ro', 'rw'].includes(mode) || (target && !target.startsWith('/'))) {
    throw new UserError(
      `The bind "${text}" of ${launch.name} is not SOURCE[:TARGET[:ro]] with an absolute TARGET. ` +
        'A path that holds a colon can be given in extra_args, with --mount.',
    );
  }
  const absolute = posix.resolve(launch.cwd, source);
  return { source: absolute, target: posix.resolve(target || absolute), readOnly: mode === 'ro' };
}
