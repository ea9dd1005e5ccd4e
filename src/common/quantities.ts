import bytes from 'bytes';
import prettyMilliseconds from 'pretty-ms';
import { grouped } from './words.ts';

const SECONDS_IN = { d: 86400, h: 3600, m: 60, s: 1, ms: 0.001 } as const;

export const MEGABYTE = 2 ** 20;

/** Bytes. Units are binary and a bare number is megabytes, as in Slurm: `16G`, `4000M`, `16GB`, `16Gi`, `512`. */
export function parseSize(text: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?) *(?:([kmgtp])i?b?|(b))?$/i.exec(text.trim());
  if (!match) return undefined;
  return bytes.parse(`${match[1]}${match[3] ? '' : (match[2] ?? 'm')}b`) ?? undefined;
}

/** `16G`, `1.5T`, `512B`: for people, so rounded. */
export function formatSize(size: number): string {
  return String(bytes.format(size, { decimalPlaces: 1 }))
    .toUpperCase()
    .replace(/([KMGTP])B$/, '$1');
}

/** Seconds, from `90`, `90s`, `1h30m`, `1d` or Slurm's `M:S`, `H:M:S`, `D-H`, `D-H:M` and `D-H:M:S`. */
export function parseDuration(text: string): number | undefined {
  const spelling = text.trim().toLowerCase();
  if (/^\d+(\.\d+)?$/.test(spelling)) return Number(spelling);
  if (/^(\d+(\.\d+)? *(ms|[dhms]) *)+$/.test(spelling)) {
    const terms = [...spelling.matchAll(/([\d.]+) *(ms|[dhms])/g)];
    return terms.reduce((sum, [, count, unit]) => sum + Number(count) * SECONDS_IN[unit as keyof typeof SECONDS_IN], 0);
  }
  const clock = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(spelling);
  if (!clock) return undefined;
  const fields = (clock[2] as string).split(':').map(Number);
  const startsWithHours = clock[1] !== undefined || fields.length === 3;
  const [hours = 0, minutes = 0, seconds = 0] = startsWithHours ? fields : [0, ...fields];
  return Number(clock[1] ?? 0) * SECONDS_IN.d + hours * SECONDS_IN.h + minutes * SECONDS_IN.m + seconds;
}

/** A time limit, in which a bare number is minutes. Nothing for no limit. */
export function slurmSeconds(time: string | undefined): number | undefined {
  return (time && (/^\d+$/.test(time) ? Number(time) * 60 : parseDuration(time))) || undefined;
}

/** `1h 30m`, `2.5s`, `40ms` */
export function formatDuration(seconds: number): string {
  return prettyMilliseconds(Math.round(seconds * 1000), { secondsDecimalDigits: seconds < 60 ? 1 : 0 });
}

export function formatHours(hours: number): string {
  return hours.toLocaleString('en-US', hours < 100 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 0 });
}

/** Allocations are granted in core-hours, so those are not turned into days. */
export function formatCoreTime(seconds: number): string {
  return seconds < 36_000 ? formatDuration(seconds) : `${grouped(Math.round(seconds / 3600))}h`;
}

/** `1500M`: for Slurm, so rounded up. */
export function megabytes(size: number): string {
  return `${Math.ceil(size / MEGABYTE)}M`;
}
