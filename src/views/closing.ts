import { formatHours } from '../common/quantities.ts';
import { withoutSecrets } from '../common/secrets.ts';
import { commandLine, quote } from '../common/shell.ts';
import { indented, labelled, paragraphs } from '../common/wording.ts';
import { counted, shortened, someOf } from '../common/words.ts';
import { isNan } from '../expression/index.ts';
import type { History } from '../journal/history.ts';
import type { CoreSeconds } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import type { Counts, Overview } from '../plan/overview.ts';
import type { Stage } from '../plan/stages.ts';
import { recordedSettings } from '../recipe/settings.ts';
import { blockedBy, describeBlocked } from './blocked.ts';
import { type CountsByTask, progressOf, totalOf } from './counts.ts';
import {
  describeLine,
  describeReasons,
  describeShortfalls,
  failedInstances,
  failureOf,
  lastLines,
} from './failures.ts';
import { countsTable } from './status-text.ts';
import { instancesIn, lastStart, type View, verdictOf } from './view.ts';
import { waiveCommandFor, waiverLines, waiverRowsOf } from './waivers.ts';

const MOST_FAILURES = 3;
const MOST_WARNINGS = 5;
const TAIL_LINES = 5;
const WORTH_SAVING = 0.1;

/** The short report that ends a run. */
export async function closingReport(history: History, overview: Overview): Promise<string[]> {
  const view = { history, overview };
  const counts = overview.counts();
  const total = totalOf(counts);
  const failed = total.failed > 0 ? failedInstances(overview) : [];
  const shown = await unlike(view, firstOfEachTask(failed));
  const names = failed.filter((instance) => !shown.includes(instance)).map(({ name }) => name);
  return paragraphs(
    countsTable(counts),
    warnings(view, counts),
    costLines(history.state.run?.finished?.coreSeconds),
    labelled({ 'Waived:': waiverLines(waiverRowsOf(view)) }),
    ...(await Promise.all(shown.map((instance) => failureLines(view, instance)))),
    names.length > 0 ? [`Also failed: ${someOf(names)}`] : [],
    [
      `${overview.graph.outline.name}: ${progressOf(total)}.`,
      ...labelled({ 'Next:': nextSteps(view, total, shown[0]) }),
    ],
  );
}

function costLines(cost: CoreSeconds | undefined): string[] {
  if (!cost) return [];
  const { held, reserved, used, savable } = cost;
  const hours = (seconds: number): string => formatHours(seconds / 3600);
  const advice = `With "fit_requests: true" under "campaign", the tasks could take up to ${hours(savable)} fewer.`;
  return labelled({
    'Core-hours:': [
      `${hours(held)} held, ${hours(reserved)} reserved by tasks, ${hours(used)} used.`,
      ...(savable >= reserved * WORTH_SAVING && savable > 0 ? [advice] : []),
    ],
  });
}

/** A hundred failures of one task should not hide the one of another. */
function firstOfEachTask(failed: readonly Instance[]): Instance[] {
  const firsts = failed.filter(({ stage }, at) => stage !== failed[at - 1]?.stage);
  return [...new Set([...firsts, ...failed.slice(0, MOST_FAILURES)])].slice(0, MOST_FAILURES);
}

/** Leaves out a failure that says just what an earlier one of its task does. */
async function unlike(view: View, failed: readonly Instance[]): Promise<Instance[]> {
  const stories = await Promise.all(
    failed.map(async (instance) => {
      const { failure, floors, reasons } = verdictOf(view, instance, 'endAt') ?? {};
      return JSON.stringify([
        instance.stage.name,
        failure,
        floors,
        reasons,
        await lastLines(view, instance, TAIL_LINES),
      ]);
    }),
  );
  const isFirst = stories.map((story, at) => stories.indexOf(story) === at);
  return failed.filter((_, at) => isFirst[at]);
}

function warnings(view: View, counts: CountsByTask): string[] {
  const { overview } = view;
  const shortOf = (instance: Instance): string[] =>
    instance.stage.floors.flatMap((floor) =>
      floor.warn && (instance.found(floor.name) ?? Number.POSITIVE_INFINITY) < instance.minOf(floor) ? floor.name : [],
    );
  const unmetBy = (instance: Instance): string[] =>
    Object.entries(verdictOf(view, instance, 'successAt')?.checks ?? {}).flatMap(([name, outcome]) =>
      outcome.warn && !outcome.met && !outcome.isNan ? name : [],
    );
  const nansOf = (instance: Instance): string[] =>
    Object.entries(verdictOf(view, instance, 'successAt')?.results ?? {}).flatMap(([name, value]) =>
      isNan(value) ? name : [],
    );
  const lines = overview.graph.declared
    .filter(({ name }) => counts[name]?.warned)
    .flatMap((stage) => {
      const done = instancesIn(overview, 'done', overview.graph.unitTasksOf(stage));
      const warned = done.filter(({ unitTask, replica }) => overview.isWarned(unitTask, replica));
      return [
        ...warningOf(stage, 'made fewer files than wanted by the floor', warned.map(shortOf)),
        ...warningOf(stage, 'did not meet the check', stage.requires ? warned.map(unmetBy) : []),
        ...warningOf(stage, 'gave nan for the result', warned.filter((one) => one.cell('hasNan')).map(nansOf)),
      ];
    });
  return lines.slice(0, MOST_WARNINGS);
}

/** `missed` has the names of the floors or checks that each instance missed. */
function warningOf({ name }: Stage, what: string, missed: readonly string[][]): string[] {
  const count = missed.filter((names) => names.length > 0).length;
  const names = [...new Set(missed.flat())];
  if (count === 0) return [];
  return [`Warning: ${counted(count, 'instance')} of ${name} ${what}${names.length > 1 ? 's' : ''} ${someOf(names)}.`];
}

async function failureLines(view: View, instance: Instance): Promise<string[]> {
  const { overview } = view;
  const end = verdictOf(view, instance, 'endAt');
  const { cause, message, line, attempt = 1, log } = failureOf(view, instance, end);
  const tail = await lastLines(view, instance, TAIL_LINES);
  const tries = attempt > 1 ? `, attempt ${attempt}` : '';
  return [
    `${instance.name} failed (${cause}${tries}): ${message}`,
    ...indented(
      labelled({
        line: describeLine(line),
        short: describeShortfalls({ floors: end?.floors }),
        reason: describeReasons(end ?? {}, 3),
        output: tail.map((line) => shortened(line, 200)),
        log: tail.length > 0 ? log : log && 'none: it printed nothing',
        blocks: describeBlocked(blockedBy(overview, instance.unitTask)),
        waive: waiveCommandFor(view, instance, end),
      }),
    ),
  ];
}

function nextSteps(view: View, total: Counts, failure: Instance | undefined): string[] {
  const steps: [string, string][] = [];
  if (failure) steps.push([`spflow why ${quote(failure.name)}`, 'more on this failure'], ...stepsInto(view, failure));
  if (total.failed > 1 || total.warned > 0) steps.push(['spflow report', 'every failure and loss']);
  if (total.done < total.total) {
    steps.push([runAgain(view), failure ? 'try again; finished work is kept' : 'carry on']);
  }
  if (steps.length === 0) steps.push(['spflow report', 'what ran, and what it cost']);
  const width = Math.min(50, Math.max(...steps.map(([command]) => command.length)));
  return steps.map(([command, purpose]) => `${command.padEnd(width)}  # ${purpose}`);
}

/** A failure to launch has no script to look into. */
function stepsInto(view: View, failure: Instance): [string, string][] {
  const start = lastStart(view, failure);
  if (!start) return [];
  const name = quote(failure.name);
  const isInJob = (start.job ?? verdictOf(view, failure, 'endAt')?.job) !== undefined;
  return [
    [`spflow show ${name}`, 'its script and environment'],
    [`spflow shell ${name} --rerun${isInJob ? ' --allocate' : ''}`, 'run it by hand, and stay in its shell'],
  ];
}

/** The command that was typed, less what would redo finished work or stop short of the rest. */
function runAgain({ history, overview }: View): string {
  const argv = process.argv.slice(2);
  const { withheld = [] } = history.state.run ?? {};
  const isSelectionDone = overview.demand.outstanding().every((unitTask) => !overview.demand.isWanted(unitTask));
  const dropped = ['--force', ...(isSelectionDone ? ['--only', '--until', '--task', '-t'] : [])];
  const words = withExtraArgumentsHidden(argv)
    .filter((word, at) => !dropped.includes(word.replace(/=.*/s, '')) && !dropped.includes(argv[at - 1] ?? ''))
    .filter((word) => word !== '--yes' && word !== '-y' && !(isSelectionDone && word === '--skip-dependencies'))
    .map((word) => {
      const secret = withheld.find((name) => word.includes(`${name}=`));
      return secret ? `${word.slice(0, word.indexOf(`${secret}=`))}${secret}=...` : word;
    });
  const resumes = recordedSettings(overview.graph.outline).continues || words.includes('--resume');
  return commandLine(['spflow', ...words, ...(resumes ? [] : ['--resume'])]);
}

function withExtraArgumentsHidden(argv: readonly string[]): string[] {
  const extras = argv.flatMap((word, at) => {
    const flag = /^(-e|--extra-[\w-]+)$/.test(argv[at - 1] ?? '') ? '' : /^(-e(?=.)|--extra-[\w-]+=)/.exec(word)?.[0];
    return flag === undefined ? [] : { at, flag, value: word.slice(flag.length) };
  });
  const shown = withoutSecrets(extras.map(({ value }) => value));
  const hidden = new Map(extras.map(({ at, flag }, index) => [at, flag + shown[index]]));
  return argv.map((word, at) => hidden.get(at) ?? word);
}
