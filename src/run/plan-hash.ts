import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { traitsOf } from '../backends/index.ts';
import { needsOf } from '../backends/needs.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Plan } from '../plan/plan.ts';
import type { Workload } from '../plan/workload.ts';
import type { Question } from './questions.ts';
import { capacityRequestsOf } from './requests.ts';

/** All that a plan's hash covers. */
export interface Hashed {
  readonly plan: Plan;
  readonly workload: Workload;
  readonly placement: Placement | undefined;
  /** What a run would ask before it began. */
  readonly questions: readonly Question[];
  /** Those of the command line that change what a run does. */
  readonly settings: unknown;
  readonly remote?: {
    readonly target: unknown;
    readonly sources: unknown;
    readonly shepherd: unknown;
    readonly warnings: readonly string[];
  };
}

const PARTS = {
  target: 'the target',
  sources: 'the synced files or the version of spflow',
  recipe: "the recipe's files",
  settings: 'the settings and options',
  tasks: 'the tasks or their inputs',
  units: 'the units',
  work: 'the work that is left',
  resources: 'the resources or Slurm requests',
  warnings: 'the warnings',
};
type Part = keyof typeof PARTS;
const ORDER = Object.keys(PARTS) as Part[];
const WHOLE_DIGITS = 14;
const PART_DIGITS = 2;

function partsOf(hashed: Hashed): Record<Part, string> {
  const { plan, workload, placement, questions, settings, remote } = hashed;
  const { graph, recipe } = plan.workflow;
  const facts: Record<Part, unknown> = {
    target: remote?.target ?? process.cwd(),
    sources: remote?.sources,
    recipe: recipe.files.map((file) => readFileSync(file, 'utf8').replace(/^\uFEFF|\r(?=\n)/g, '')),
    settings,
    tasks: { ...graph.outline, diskBudget: undefined },
    units: graph.kinds.map((kind) => graph.active(kind).map((unit) => kind.units.ids[unit])),
    work: [workload.unitTasks, [...workload.stages.values()].map(({ toRun }) => toRun)],
    resources: [
      recipe.tasks.map((task) => needsOf(task, placement)),
      recipe.backends.map((backend) => traitsOf(backend).batch !== undefined && { ...backend, at: undefined }),
      recipe.settings.diskBudget,
      workload.total > 0 ? capacityRequestsOf(recipe, 'TOKEN').map(({ command }) => command) : [],
      remote?.shepherd,
    ],
    warnings: [recipe.warnings.map(({ message }) => message), questions.map(({ text }) => text), remote?.warnings],
  };
  return Object.fromEntries(ORDER.map((part) => [part, hash('sha256', JSON.stringify([facts[part]]))])) as never;
}

/** A digest of the whole, then a few digits of each part: a dry-run writes nothing, so the hash must say what changed. */
export function hashOf(hashed: Hashed): string {
  const digests = Object.values(partsOf(hashed));
  const hints = digests.map((digest) => digest.slice(0, PART_DIGITS));
  return hash('sha256', digests.join()).slice(0, WHOLE_DIGITS) + hints.join('');
}

/** The same for a run and for its continuation. */
export function setupOf(hashed: Hashed): string {
  const { target, sources, recipe, settings, resources } = partsOf(hashed);
  return hash('sha256', [target, sources, recipe, settings, resources].join());
}

export function changedParts(earlier: string, now: string): Part[] {
  const hint = (whole: string, at: number): string =>
    whole.slice(WHOLE_DIGITS + at * PART_DIGITS).slice(0, PART_DIGITS);
  return ORDER.filter((_, at) => hint(earlier, at) !== hint(now, at));
}

export function checkExpected(expected: string, now: string, advice = ''): void {
  if (expected === now) return;
  const changed = changedParts(expected, now).map((part) => PARTS[part]);
  throw new UserError(
    `The plan is now ${now}, not ${expected}.${changed.length > 0 ? ` Changed: ${changed.join('; ')}.` : ''}\n` +
      `Nothing was started. --dry-run shows the new plan.${advice}`,
    ExitCode.conflict,
  );
}
