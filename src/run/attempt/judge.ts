import { constants } from 'node:os';
import { getOrCreate } from '../../common/collections.ts';
import { messageOf, UserError } from '../../common/errors.ts';
import { isWithin } from '../../common/files.ts';
import type { ListRecord, StartRecord, Verdict } from '../../journal/records.ts';
import { faultsOf } from '../../journal/shortfalls.ts';
import { globOf, matchesOf } from '../../plan/globs.ts';
import type { Instance } from '../../plan/graph.ts';
import type { Workflow } from '../../plan/workflow.ts';
import type { LogRange } from '../../probes/log-lines.ts';
import { withoutNumerals } from '../../probes/numerals.ts';
import { collectOutputs } from '../../probes/outputs.ts';
import { findReasons } from '../../probes/reasons.ts';
import { collectResults, nonFiniteIn, type ParsedResults, readResultFile } from '../../probes/results.ts';
import { LIFE } from '../../products/lives.ts';
import type { Trash } from '../../products/reclaiming.ts';
import { instanceTextsOf, upstreamReadsIn } from '../../recipe/upstream-reads.ts';
import type { Checks, Completion } from '../../runner/protocol.ts';
import type { InputWatch } from '../reading/watch.ts';
import { floorCounts, unmadeOptionals } from './checks.ts';
import { untilVisible } from './stamping.ts';

export interface Judgement {
  readonly verdict: Verdict;
  /** Each gives its record, or throws if it clashes with a list that has come in since. */
  readonly lists?: readonly (() => ListRecord)[];
  readonly parsed?: ParsedResults;
  readonly outputs?: Record<string, unknown>;
}

/** Decides from a completion record, and what the attempt left, whether it succeeded. */
export class Judge {
  /** By task, the results that others read; `*` for all. */
  private readonly readResults = new Map<string, Set<string>>();
  private readonly neededResults = new Map<string, Set<string>>();

  constructor(
    private readonly workflow: Workflow,
    private readonly inputs?: Pick<InputWatch, 'after'>,
    private readonly trash?: Pick<Trash, 'blameDisk'>,
  ) {
    const names = new Set(workflow.recipe.tasks.map(({ name }) => name));
    for (const [reader, { reading }] of workflow.findings) {
      const texts = [...(reader.completeness?.require.map(({ check }) => check) ?? []), ...instanceTextsOf(reader)];
      const references = [...reading.references, ...texts.flatMap((text) => text.references)];
      for (const { what, task, name, reference } of upstreamReadsIn(references, reader, (one) => names.has(one))) {
        if (what !== 'results') continue;
        getOrCreate(this.readResults, task, () => new Set()).add(name ?? '*');
        if (name && !reference.optional) getOrCreate(this.neededResults, task, () => new Set()).add(name);
      }
    }
  }

  /** Only results that another task reads count: a timing in a log must not make a restore a rerun. */
  changedResult(task: string, before: Verdict | undefined, after: Verdict): string | undefined {
    const read = this.readResults.get(task) ?? new Set();
    const names = read.has('*') ? Object.keys({ ...before?.results, ...after.results }) : [...read];
    const was = (name: string): string => JSON.stringify(before?.results?.[name]);
    const now = (name: string): string => JSON.stringify(after.results?.[name]);
    const name = names.find((result) => was(result) !== undefined && was(result) !== now(result));
    return name && `result ${name} was ${was(name)} and is now ${now(name)}`;
  }

  async judge(instance: Instance, start: StartRecord, checks: Checks, completion: Completion): Promise<Judgement> {
    const { resolver, recipe, identities, requirements } = this.workflow;
    const { unitTask, replica, stage } = instance;
    const { completeness } = resolver.taskOf(stage);
    const floors = completeness?.floors.length
      ? floorCounts(
          { ...completeness, floors: this.workflow.settings.floorsOf(instance) },
          completion.counts,
          completion.names,
        )
      : undefined;
    const sizes = completion.bytes.map((size, at) => [stage.temporary[at]?.name, size]);
    let verdict: Verdict = {
      exitCode: completion.status,
      seconds: completion.seconds,
      cpuSeconds: completion.cpuSeconds,
      floors,
      absent: unmadeOptionals(resolver.taskOf(stage), (at) => completion.missing.includes(at)),
      bytes: sizes.length > 0 ? Object.fromEntries(sizes) : undefined,
    };
    const missing = completion.missing.find(
      (at) => !stage.products[at]?.checkpoint && !resolver.taskOf(stage).products[at]?.optional,
    );
    const waiver = identities.waiverOf(unitTask, replica);
    const incomplete = (...faults: string[]): Verdict['failure'] => ({
      cause: 'incomplete',
      message: [...faultsOf(verdict, waiver), ...faults].join('; '),
    });
    let failure: Verdict['failure'];
    let waivable = completion.status === 0 ? false : undefined;
    if (completion.status !== 0) failure = { cause: 'exit', message: describeExit(completion.status) };
    else if (missing !== undefined) {
      const product = stage.products[missing];
      failure = incomplete(
        `${product ? `product ${product.name}` : 'its list'} was not made: ${checks.paths[missing]}`,
      );
    }

    if (!stage.service) failure = (await this.inputs?.after(start)) ?? failure;

    const log = logRangeOf(this.workflow, start);
    if (completeness?.reasons && (failure || completion.names.length > 0 || faultsOf(verdict).length > 0))
      verdict = { ...verdict, reasons: await this.reasonsOf(instance) };
    if (!failure) {
      try {
        const isRemote = (start.job !== undefined || start.queued === true) && !start.streamed;
        const written = [...(completion.emptyLog ? [] : [log.path]), ...checks.paths.slice(stage.products.length)];
        const yielded = await this.yieldOf(instance, log, isRemote ? written : undefined);
        const checked = requirements.check(instance, yielded.verdict);
        verdict = { ...verdict, ...yielded.verdict, ...checked };
        const isUnmet = Object.values(verdict.checks ?? {}).some(({ met }) => !met);
        if (completeness?.reasons && isUnmet) verdict = { ...verdict, reasons: await this.reasonsOf(instance) };
        if (faultsOf(verdict, waiver).length === 0) {
          const isWaived = waiver && faultsOf(verdict).length > 0;
          return { ...yielded, verdict: isWaived ? { ...verdict, waived: waiver.reason } : verdict };
        }
        failure = incomplete();
        waivable = true;
      } catch (error) {
        if (!(error instanceof UserError)) throw error;
        failure = incomplete(messageOf(error));
      }
    }
    // A compute node's own disk cannot be tried from here.
    const seen = checks.paths.filter(
      (_, at) => !LIFE[stage.products[at]?.life ?? 'plain'].isOnHost || !(start.job || start.queued),
    );
    const places = [resolver.dirOf(instance), ...seen];
    const ofDisk = recipe.settings.survivesOutages && (await this.trash?.blameDisk(places, start.at));
    return { verdict: { ...verdict, ...(ofDisk ? { failure: ofDisk } : { failure, waivable }) } };
  }

  /**
   * The results and lists of a script that has succeeded. Throws if one that is needed is not there.
   * `writtenElsewhere`: it ran on another host, and these files may not show here yet.
   */
  async yieldOf(instance: Instance, log: LogRange, writtenElsewhere?: readonly string[]): Promise<Judgement> {
    const { stage, unit } = instance;
    const { graph, resolver, recipe, lists, identities } = this.workflow;
    const { result, outputs: patterns } = resolver.taskOf(stage);
    if (!result && patterns.length + stage.lists.length === 0) return { verdict: {} };
    if (writtenElsewhere) await untilVisible(writtenElsewhere);

    let parsed: ParsedResults | undefined;
    if (result && 'file' in result) {
      const path = resolver.ownPath(result.file, instance);
      if (writtenElsewhere && this.neededResults.has(stage.name)) await untilVisible([path], 5000);
      parsed = await readResultFile(path);
      if (!recipe.settings.journalsResults && !isWithin(path, resolver.dirOf(instance))) {
        parsed = { ...parsed, ok: false, values: {}, errors: [`${path} is outside the task's folder`] };
      }
    } else if (result) {
      parsed = await collectResults(result.patterns, log, recipe.settings.journalsResults);
    }
    const outputs = patterns.length > 0 ? await collectOutputs(patterns, log) : undefined;
    const results = withoutNumerals({
      ...(recipe.settings.journalsResults && outputs),
      ...parsed?.values,
      ...(recipe.settings.journalsResults && parsed && nonFiniteIn(parsed)),
    });
    const lacking = [...(this.neededResults.get(stage.name) ?? [])].find((name) => !Object.hasOwn(results, name));
    if (lacking) throw new UserError(`result ${lacking} was not found in ${parsed?.source.path ?? log.path}`);
    if (recipe.settings.journalsResults && parsed?.ok === false)
      throw new UserError(parsed.errors[0] ?? 'a required result was not found');
    const texts = Object.entries(parsed?.texts ?? {}).filter(
      ([name, text]) => typeof results[name] === 'number' && String(results[name]) !== text,
    );

    const isCurrent = (other: number): boolean => identities.isCurrent(graph.unitTask(stage, other));
    return {
      verdict: {
        results: Object.keys(results).length > 0 ? results : undefined,
        resultTexts: texts.length > 0 ? Object.fromEntries(texts) : undefined,
      },
      lists: await Promise.all(stage.lists.map((kind) => lists.made(kind, unit, isCurrent))),
      parsed,
      outputs,
    };
  }

  private async reasonsOf(instance: Instance): Promise<Verdict['reasons']> {
    const { stage } = instance;
    const { resolver } = this.workflow;
    const { reasons, part } = resolver.taskOf(stage).completeness ?? {};
    if (!reasons) return undefined;
    const logs = await Promise.all(
      reasons.logs.map((text) => matchesOf(globOf(resolver, text, instance)).catch(() => [])),
    );
    const found = await findReasons([...new Set(logs.flat())].sort(), reasons.patterns, part);
    return found.length > 0 ? found : undefined;
  }
}

/** The part of its log that an attempt writes. */
export function logRangeOf({ recipe }: Pick<Workflow, 'recipe'>, start: StartRecord): LogRange {
  return { path: start.log, from: start.logFrom, prefixed: recipe.settings.prefixesLogs };
}

function describeExit(status: number): string {
  const signal = Object.entries(constants.signals).find(([, number]) => number === status - 128)?.[0];
  return `exit code ${status}${signal ? ` (${signal})` : ''}`;
}
