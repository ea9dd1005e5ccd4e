import { formatDuration, formatSize } from '../../common/quantities.ts';
import { grouped, shortened } from '../../common/words.ts';
import { progressOf } from '../counts.ts';
import type { TimeLeft } from './pace.ts';
import type { Tally } from './tally.ts';

// The words for a tally, which the bars, the browser and the plain lines share.

/** `2m 5s  12 of 40 done, 4 running; about 5m left, 6/min; disk 21G of 900G` */
export function plainLine(tally: Tally, now: number, showsFailure: boolean): string {
  const [latest] = showsFailure ? tally.failures : [];
  const disk = diskOf(tally);
  const parts = [
    progressOf(tally.total) + (tally.growing.size > 0 ? ', more to be listed' : ''),
    paceOf(tally, now).join(', '),
    disk && `disk ${disk}`,
    ...tally.waits.slice(0, 3).map((wait) => wait.replace(/\.$/, '')),
    latest && `latest failure ${latest.instance}: ${shortened(latest.message, 120)}`,
  ];
  return [tally.began && durationSince(tally.began, now), parts.filter(Boolean).join('; ')].filter(Boolean).join('  ');
}

export function figuresJson(tally: Tally, now: number): object {
  const [rate, left] = [tally.pace?.rate(now), tally.pace?.timeLeft(now)];
  return {
    counts: tally.counts,
    more_to_list: tally.growing.size > 0,
    per_minute: rate === undefined ? null : Number((rate * 60).toPrecision(3)),
    time_left: left ? { seconds: Math.round(left.seconds), at_least: left.atLeast } : null,
    temporary: { bytes: tally.temporaryBytes, budget: tally.diskBudget ?? null },
    waits: tally.waits,
    latest_failures: tally.failures,
  };
}

/** The time left and the rate, as far as they are known. */
export function paceOf({ pace }: Tally, now: number): string[] {
  const [rate, left] = [pace?.rate(now), pace?.timeLeft(now)];
  return [...(left ? [leftText(left)] : []), ...(rate ? [rateText(rate)] : [])];
}

export function diskOf({ temporaryBytes, diskBudget }: Tally): string {
  if (diskBudget !== undefined) return `${formatSize(temporaryBytes)} of ${formatSize(diskBudget)}`;
  // Products are only measured under a budget.
  return temporaryBytes > 0 ? `${formatSize(temporaryBytes)} by declared sizes` : '';
}

/** Its two largest units. Clocks of two hosts may differ, so it is never negative. */
export function durationSince(at: number, now: number): string {
  return roughly(Math.max(1, Math.floor((now - at) / 1000)));
}

export function roughly(seconds: number): string {
  return formatDuration(seconds).split(' ', 2).join(' ');
}

function rateText(perSecond: number): string {
  const rates = Object.entries({ s: perSecond, min: perSecond * 60, h: perSecond * 3600 });
  const [unit, rate] = rates.find(([, one]) => one >= 1) ?? ['day', perSecond * 86_400];
  return `${grouped(Number(rate.toPrecision(2)))}/${unit}`;
}

/** No finer than an estimate deserves. */
function leftText({ seconds, atLeast }: TimeLeft): string {
  const step = [3600, 600, 60, 10].find((size) => seconds >= 6 * size) ?? 1;
  return `${atLeast ? 'at least' : 'about'} ${roughly(Math.round(seconds / step) * step)} left`;
}
