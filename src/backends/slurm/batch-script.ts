import { realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { launcher } from '../../common/package-root.ts';
import { commandLine, quote } from '../../common/shell.ts';
import type { Mapping } from '../../expression/types.ts';
import { readSlurmTime } from '../../recipe/backends.ts';
import { Problems } from '../../recipe/diagnostics.ts';
import { mergeArguments, splitWords } from '../../recipe/extra-args.ts';
import { Reader } from '../../recipe/reader.ts';
import { withSecretsApart } from '../../recipe/secret-variables.ts';
import { type Scalar, scalarAt } from '../../recipe/tree.ts';
import type { Backend, Recipe, RecipeRequest, SlurmBackend } from '../../recipe/types.ts';
import { largestOn } from '../needs.ts';
import { whenUnanswered } from '../unanswered.ts';
import { withNodeShare } from './partitions.ts';
import { allocationOptions, allocatorOf, withOneMemoryOption } from './request.ts';

/** What the command line says of the job. Each wins over the recipe. */
export interface JobOptions {
  readonly partition?: string;
  readonly account?: string;
  readonly time?: string;
  readonly nodes?: number;
  readonly jobName?: string;
  readonly sbatchOutput?: string;
  readonly sbatchError?: string;
  readonly sbatchExtraArgs?: readonly string[];
  readonly includeNodes?: readonly string[];
  readonly excludeNodes?: readonly string[];
}

/** Inside a job every Slurm backend shares its nodes, so the job is shaped for the widest. */
export function backendOfJob({ tasks }: Recipe): Backend {
  const width = ({ type, nodes }: Backend): number => (type === 'slurm' ? nodes : 0);
  return tasks.map(({ backend }) => backend).reduce((widest, other) => (width(other) > width(widest) ? other : widest));
}

/** A backend as a shepherd's driver will have it, given the command line's partition and extra arguments. */
export function underShepherd(backend: Backend, partition: string | undefined, added: readonly string[]): Backend {
  if (backend.type !== 'slurm') return backend;
  const extraArgs = mergeArguments(backend.extraArgs, added);
  const merged = { ...backend, partition: partition ?? backend.partition, extraArgs };
  return { ...merged, allocateWith: allocatorOf(merged, true) };
}

/** sbatch's options, each with its value: what `run` would ask of salloc, and where the job's own output goes. */
export async function sbatchOptions(recipe: Recipe, options: JobOptions, scope: Mapping): Promise<string[][]> {
  const own = backendOfJob(recipe);
  const { includeNodes = [], excludeNodes = [] } = options;
  const backend: SlurmBackend =
    own.type === 'slurm'
      ? own
      : {
          ...own,
          type: 'slurm',
          nodes: 1,
          account: undefined,
          partition: undefined,
          time: undefined,
          jobName: recipe.name,
          includeNodes,
          excludeNodes,
          extraArgs: [],
          maxSteps: undefined,
          allocateWith: undefined,
          gpuType: undefined,
          pollInterval: undefined,
          autoCpus: false,
          autoMemory: false,
          mode: 'allocation',
          maxAllocations: 1,
          maxJobs: 1,
          submitInterval: 0,
        };
  const extraArgs = withOneMemoryOption(mergeArguments(backend.extraArgs, commandLineArguments(options, scope)));
  const needs = { ...recipe.settings, largest: largestOn(recipe, own) };
  const asked = { ...backend, extraArgs };
  // A script may be written away from the cluster.
  const sized = await withNodeShare(asked, needs).catch(whenUnanswered(() => asked));
  const shared = allocationOptions(sized, needs, ['--no-kill']);

  // A % in the folder's name is not a pattern.
  const log = (ending: string): string => join(recipe.outputDir.replaceAll('%', '%%'), `%j-sflow-submit.${ending}`);
  const defaults = [`--output=${log('out')}`, `--error=${log('err')}`];
  // As in sflow, a plain recipe gets all the memory of its nodes.
  if (!recipe.settings.elastic && !shared.some((word) => /^--mem(-per-\w+)?(=|$)/.test(word))) defaults.push('--mem=0');
  const words = mergeArguments([...shared, ...defaults], extraArgs);

  const unfit = words.find((word) => /\p{Cc}/u.test(word) || /^--(output|error)=.*\\/.test(word));
  if (unfit !== undefined) {
    throw new UserError(
      `Slurm cannot take ${JSON.stringify(unfit)} from a script: an option holds no line break or other control ` +
        'character, and the name of a log (-O, -E) no backslash.',
    );
  }
  return grouped(words);
}

export function commandLineArguments(options: JobOptions, scope: Mapping): string[] {
  const problems = new Problems();
  const read = new Reader(problems, scope);
  const given = (flag: string, text: string): Scalar =>
    scalarAt(text, { file: flag, line: 1, column: 1, sourceLine: text }, process.cwd());
  const flags = {
    '--job-name': options.jobName,
    '--partition': options.partition,
    '--account': options.account,
    '--nodes': options.nodes,
    '--time': options.time && readSlurmTime(given('--time', options.time), read),
    '--output': options.sbatchOutput,
    '--error': options.sbatchError,
  };
  const extra = (options.sbatchExtraArgs ?? []).flatMap((text) => {
    const scalar = given('--sbatch-extra-args', text);
    const words = splitWords(read.string(scalar) ?? '') ?? problems.error('A quote is not closed.', scalar.at) ?? [];
    if (words[0]?.startsWith('-') === false) problems.error('An option of sbatch begins with "-".', scalar.at);
    return words;
  });
  problems.throwIfAny();
  return [...extra, ...Object.entries(flags).flatMap(([flag, value]) => (value ? `${flag}=${value}` : []))];
}

/** `--time 5` becomes `--time=5`. */
export function grouped(words: readonly string[]): string[][] {
  const options: string[][] = [];
  for (const word of words) {
    const last = options.at(-1);
    if (!last || word.startsWith('-')) options.push([word]);
    else if (last.length === 1 && /^--[^=]+$/.test(last.join())) last[0] += `=${word}`;
    else last.push(word);
  }
  return options;
}

/** Slurm makes no folder for a job's output, and the job then fails with nothing to say why. */
export function logFolders(options: readonly string[][]): string[] {
  return options.flatMap(([option = '']) => {
    const folder = /^--(?:output|error)=((?:[^%]|%%)*)\/[^/]*$/.exec(option)?.[1];
    return folder ? resolve(folder.replaceAll('%%', '%')) : [];
  });
}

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
  const spflow = commandLine([process.execPath, realpathSync(launcher())]);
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
