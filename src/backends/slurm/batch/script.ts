import { realpathSync } from 'node:fs';
import { commandLine, quote } from '../../../common/shell.ts';
import type { RecipeRequest } from '../../../recipe/types.ts';
import { withSecretsApart } from '../../../recipe/request-secrets.ts';

/**
 * A job that runs this very spflow. With `exec`, Slurm's signals reach it and its exit code is the job's.
 * A shepherd is told the script's own path, from which it submits its successor, and the script's arguments.
 */
export function batchScript(
  options: readonly string[][],
  given: RecipeRequest,
  runFlags: readonly string[],
  isShepherd = false,
): string {
  const { request, env } = withSecretsApart(given);
  const flags = {
    '--file': request.files,
    '--set': request.set,
    '--artifact': request.artifacts,
    '--missable-tasks': request.missableTasks,
    '--workspace-dir': request.workspaceDir,
    '--output-dir': request.outputDir,
  };
  const spflow = commandLine([process.execPath, realpathSync(process.argv[1]!)]);
  const run = [
    ['run', ...runFlags],
    ...Object.entries(flags).flatMap(([flag, values]) => [values ?? []].flat().map((value) => [flag, value])),
  ];
  return [
    '#!/bin/bash',
    ...options.map((option) => `#SBATCH ${option.map(directiveWord).join(' ')}`),
    '',
    `cd ${quote(request.cwd)} || exit`,
    ...[...env].map(([name, value]) => `export ${name}=${quote(value)}`),
    `exec ${spflow} ${isShepherd ? 'shepherd -- "$0" "$@" -- ' : ''}${run.map(commandLine).join(' \\\n  ')}`,
    '',
  ].join('\n');
}

/** sbatch reads these lines itself. Unlike a shell, it takes a backslash as an escape inside any quotes. */
function directiveWord(word: string): string {
  if (quote(word) === word) return word;
  const [flag = ''] = /^--[\w-]+=/.exec(word) ?? [];
  return `${flag}"${word.slice(flag.length).replace(/["\\]/g, '\\$&')}"`;
}
