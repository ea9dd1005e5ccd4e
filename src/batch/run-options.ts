import { randomUUID } from 'node:crypto';
import { resolve } from 'node:path';
import { History } from '../journal/history.ts';
import { makePlan } from '../plan/plan.ts';
import { Workflow } from '../plan/workflow.ts';
import type { Recipe } from '../recipe/types.ts';
import { checkOptions, choiceOf, foldersFor, type RunOptions } from '../run/options.ts';

/** The options of `run` that `batch` passes on, beside those that are only on or off. */
export type PassedOptions = Pick<
  RunOptions,
  | 'only'
  | 'task'
  | 'until'
  | 'force'
  | 'skipDependencies'
  | 'resume'
  | 'watch'
  | 'assumeDead'
  | 'jobs'
  | 'stateDir'
  | 'extraDockerArgs'
>;

/** Refuses now what the job would refuse only after its wait in the queue. */
export async function checkPassed(
  recipe: Recipe,
  given: PassedOptions & { clean?: boolean; submit?: boolean },
): Promise<void> {
  const { only, task, until, force, skipDependencies, resume, watch, stateDir, clean = true } = given;
  const options = { only, task, until, force, skipDependencies, resume, watch, stateDir, clean, dryRun: true };
  checkOptions(recipe, options);
  // A script may be written away from its lists and its state.
  if (!given.submit || !(only || task || until || force || resume)) return;
  const folders = foldersFor(recipe, options);
  await makePlan(await Workflow.of(recipe, new History(folders.stateDir), folders.runDir), choiceOf(options));
}

export function passedFlags(options: PassedOptions & { submit?: boolean }): string[] {
  const { only = [], task = [], until, force, assumeDead, stateDir, submit } = options;
  const values = {
    '--only': [...only, ...task],
    '--until': until,
    '--force': force,
    '--jobs': options.jobs,
    '--state-dir': stateDir && resolve(stateDir),
    '--extra-docker-args': options.extraDockerArgs,
    // Each shepherd of a chain, and a job that is requeued, runs the same command.
    '--once': submit && (force || assumeDead) ? randomUUID() : undefined,
  };
  const switches = {
    '--skip-dependencies': options.skipDependencies,
    '--resume': options.resume,
    '--watch': options.watch,
    '--assume-dead': assumeDead,
  };
  return [
    ...Object.entries(values).flatMap(([flag, all]) => [all ?? []].flat().map((value) => `${flag}=${value}`)),
    ...Object.entries(switches).flatMap(([flag, isOn]) => (isOn ? flag : [])),
  ];
}
