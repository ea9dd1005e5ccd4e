import { formatDuration, formatSize } from '../common/quantities.ts';
import { longTable } from '../common/table.ts';
import { firstLines, indented, labelled, localTime, printable, timeSince } from '../common/wording.ts';
import { counted, shortened, someOf } from '../common/words.ts';
import { hasLongValues } from '../plan/changes.ts';
import { type Change, describeChange, type RunReason } from '../plan/reasons.ts';
import { describeBlocked } from './blocked.ts';
import { describeLine, describeReasons, describeShortfalls } from './failures.ts';
import type { AttemptSummary, Explanation, ProductStatus } from './why.ts';

const FEW = 5;
const HEADLINES: Record<Explanation['state'], [one: string, many: string]> = {
  done: ['is done', 'are done'],
  failed: ['failed', 'failed'],
  skipped: ['is skipped', 'are skipped'],
  blocked: ['is blocked', 'are blocked'],
  running: ['is running', 'are running'],
  pending: ['will run', 'will run'],
  not_needed: ['is not needed by anything that is still to run', 'are not needed by anything that is still to run'],
  unlisted: ['will not run: its unit is ignored or no longer listed', 'will not run: ignored or no longer listed'],
};

interface Block {
  readonly names: string[];
  readonly state: Explanation['state'];
  /** All that follows the headline's verb. */
  readonly text: string;
}

/** Neighbours with the same explanation share it. `selected` counts those that were left unexplained too. */
export function whyText(explanations: readonly Explanation[], selected: number, all: boolean): string[] {
  if (selected === 0) return ['No instance is known yet: its units have not been listed.'];
  const most = all ? Number.POSITIVE_INFINITY : FEW;
  const blocks: Block[] = [];
  for (const explanation of explanations) {
    const { instance, state } = explanation;
    const text = explanationText(explanation, most)
      .flatMap((line) => line.split('\n'))
      .map(printable)
      .join('\n');
    const last = blocks.at(-1);
    if (last?.state === state && last.text === text) last.names.push(instance);
    else blocks.push({ names: [instance], state, text });
  }
  const left = selected - explanations.length;
  return [
    ...blocks.map(
      ({ names, state, text }) =>
        `${someOf(names, all ? most : 3)} ${HEADLINES[state][names.length > 1 ? 1 : 0]}${text}`,
    ),
    ...(left > 0 ? [`... and ${counted(left, 'more instance')} (--all explains them)`] : []),
  ].flatMap((block, at) => (at > 0 ? ['', block] : [block]));
}

function explanationText(it: Explanation, most: number): string[] {
  const last = it.attempts.at(-1);
  const since = it.state === 'running' && last ? ` on ${last.host}, for ${timeSince(last.started)}` : '';
  const ending = it.failure
    ? ` (${it.failure.cause}): ${it.failure.message}`
    : `${it.warned ? ', with a warning' : since}.`;
  const isFree = it.state === 'pending' && it.waits_for.length === 0;
  const isSilent = it.failure?.last_lines?.length === 0;
  const facts = labelled({
    'blocked by': firstLines(
      it.blocked_by.map(({ instance, cause, message }) => `${instance} (${cause}): ${shortened(message, 80)}`),
      most,
    ),
    because: it.skipped,
    'why it runs': reasonLines(it.will_run),
    'root cause': it.origin && [
      `${it.origin.instance}: ${it.origin.changes.map(describeChange).join('; ')}`,
      ...valueLines(it.origin.changes),
    ],
    'waits for': isFree ? 'no other instance, only for a run with room for it' : withStates(it.waits_for, most),
    line: describeLine(it.failure?.line),
    short: describeShortfalls(it.failure ? { floors: it.floors } : it),
    reason: describeReasons(it, most),
    output: it.failure?.last_lines?.map((line) => shortened(line, 200)),
    blocks: it.blocks && describeBlocked(it.blocks),
    waive: it.waive_with,
    waived: it.waiver && `${localTime(it.waiver.at)}; ${it.waiver.reason}`,
    'why it ran': reasonLines(it.ran),
    adopted: it.adopted && `${localTime(it.adopted)}; its products were made elsewhere`,
    accepted: it.accepted && `${localTime(it.accepted)}; an edit since it ran was recorded as harmless`,
    results: Object.entries(it.results ?? {}).map(([name, value]) =>
      shortened(`${name} = ${typeof value === 'string' ? value : JSON.stringify(value)}`, 200),
    ),
    products: it.products.map((product) => describeProduct(product, most)),
    log: isSilent ? 'none: it printed nothing' : (it.failure?.log ?? (it.state === 'running' ? last?.log : undefined)),
    attempts: attemptLines(it.attempts, most),
  });
  return [ending, ...indented(facts)];
}

function reasonLines(reason: RunReason | undefined): string[] {
  return reason ? [reason.summary, ...valueLines(reason.changes)] : [];
}

/** The values that were too long for a summary. Of a script, only the lines that differ. */
function valueLines(changes: readonly Change[]): string[] {
  return changes.flatMap((change) => {
    if (!hasLongValues(change)) return [];
    const [was = [], now = []] = [change.was, change.now].map((value) => value?.split('\n'));
    const only = (lines: string[], others: string[]): string[] => {
      const shared = new Set(others);
      return lines.filter((line) => !shared.has(line));
    };
    const differing = [only(was, now), only(now, was)];
    const [removed = [], added = []] = differing.flat().length > 0 ? differing : [was, now];
    return [`${change.what}:`, ...removed.map((line) => `  - ${line}`), ...added.map((line) => `  + ${line}`)];
  });
}

function withStates(instances: Explanation['waits_for'], most: number): string {
  return someOf(
    instances.map(({ instance, state }) => `${instance} (${state})`),
    most,
  );
}

function describeProduct(
  { name, life, state, bytes, at, detail, held_by: holders }: ProductStatus,
  most: number,
): string {
  const notes = [...(life === 'plain' ? [] : [life]), ...(bytes === undefined ? [] : [formatSize(bytes)])];
  const free = life === 'temporary' ? 'no reader holds it, so a run may reclaim it' : 'kept';
  const where = {
    in_place: holders.length > 0 ? `held by ${withStates(holders, most)}` : free,
    reclaimed: `reclaimed ${at && localTime(at)} (${detail})`,
    lost: detail ?? 'gone or incomplete',
    not_made: 'not made',
    unfinished: 'not finished',
  }[state];
  return `${name}${notes.length > 0 ? ` (${notes.join(', ')})` : ''}: ${where}`;
}

function attemptLines(attempts: readonly AttemptSummary[], most: number): string[] {
  const shown = attempts.slice(-most);
  const rows = shown.map(({ started, outcome, message, seconds, peak_memory: peak, host = '', job }) => [
    localTime(started),
    message === undefined ? (outcome === 'open' ? 'no verdict yet' : outcome) : shortened(`${outcome}: ${message}`, 60),
    [
      seconds !== undefined && formatDuration(seconds),
      peak && formatSize(peak),
      host && `on ${host}`,
      job && `in job ${job}`,
    ]
      .filter(Boolean)
      .join(', '),
  ]);
  const earlier = attempts.length - shown.length;
  return [...(earlier > 0 ? [`${earlier} earlier (--all shows them)`] : []), ...longTable([], rows)];
}
