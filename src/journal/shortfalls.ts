// Which short floors and unmet checks fail an attempt, and which of those a waiver covers.
import type { TaskOutline } from './outline.ts';
import type { CheckOutcome, FloorCount, Verdict, Waiver } from './records.ts';

export type Findings = Pick<Verdict, 'floors' | 'checks'>;
type Allowance = Pick<Waiver, 'floors' | 'checks'>;

/** One phrase for each floor and check that fails the attempt. */
export function faultsOf(findings: Findings, waiver?: Allowance): string[] {
  const isWaived = (name: string, outcome: CheckOutcome): boolean =>
    JSON.stringify(waiver?.checks[name]) === JSON.stringify(ownResultsIn(outcome));
  return [
    ...failingFloors(findings)
      .filter(([name, { found }]) => !coversFloor(waiver, name, found))
      .map(([name, { found, min }]) => `floor ${name} has ${found} of ${min} files`),
    ...failingChecks(findings)
      .filter(([name, outcome]) => !isWaived(name, outcome))
      .map(([name, outcome]) => describeCheck(name, outcome)),
  ];
}

/** Whether a failure has no fault but its floors and checks. A verdict of format 1 does not say, and has no checks. */
export function isWaivable(verdict: Verdict): boolean {
  const { waivable, waived, failure } = verdict;
  return waivable ?? (failure?.cause === 'incomplete' && waived === undefined && faultsOf(verdict).length > 0);
}

/** The counts of a verdict, held against these floors. */
export function underFloors({ floors: counts }: Findings, floors: TaskOutline['floors']): Findings {
  const entries = floors.flatMap(({ name, min, warn, varies }) =>
    counts?.[name] ? [[name, { ...counts[name], ...(!varies && { min }), warn: warn || undefined }]] : [],
  );
  return { floors: counts && Object.fromEntries(entries) };
}

export function coversFloor(waiver: Allowance | undefined, name: string, found: number): boolean {
  return found >= (waiver?.floors[name] ?? Number.POSITIVE_INFINITY);
}

/** What a waiver of these findings allows: no fewer files than were found, and the same results. */
export function allowanceFor(findings: Findings): Allowance {
  return {
    floors: Object.fromEntries(failingFloors(findings).map(([name, { found }]) => [name, found])),
    checks: Object.fromEntries(failingChecks(findings).map(([name, outcome]) => [name, ownResultsIn(outcome)])),
  };
}

/** `check shapes is not met: result.measured > 0, with result.measured = 0` */
export function describeCheck(name: string, outcome: CheckOutcome): string {
  const { check, error } = outcome;
  const withValues = valuesReadBy(outcome) && `, with ${valuesReadBy(outcome)}`;
  return `check ${name} ${error ? 'cannot be evaluated' : 'is not met'}: ${check}${withValues}${error ? ` (${error})` : ''}`;
}

export function valuesReadBy({ values = {} }: CheckOutcome): string {
  return Object.entries(values)
    .map(([name, text]) => `${name} = ${text}`)
    .join(', ');
}

/** A `warn` floor may fall short, but not to nothing. */
function failingFloors({ floors = {} }: Findings): [string, FloorCount][] {
  return Object.entries(floors).filter(([, { found, min, warn }]) => found < min && (!warn || found === 0));
}

function failingChecks({ checks = {} }: Findings): [string, CheckOutcome][] {
  return Object.entries(checks).filter(([, { met, warn }]) => !met && !warn);
}

function ownResultsIn({ values = {} }: CheckOutcome): Record<string, string> {
  return Object.fromEntries(Object.entries(values).filter(([name]) => /^result(\.|$)/.test(name)));
}
