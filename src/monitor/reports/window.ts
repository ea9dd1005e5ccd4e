import { cleanLine } from '../../common/wording.ts';
import { chunksOf, everyMatch, LineSplitter, type LogRange, matchesIn } from '../../probes/log-lines.ts';
import type { Monitor } from '../../recipe/types.ts';

const STAMPED = /^(\S+) (\S+),(\d{3}) - sflow\.task\..*? - INFO - ?(.*)/s;

/** When the first line that matches `start` was logged, and the first after it that matches `end`. */
export async function findMarkers(
  log: LogRange,
  window: NonNullable<Monitor['window']>,
): Promise<{ start?: number; end?: number }> {
  const found: { start?: number; end?: number } = {};
  const sought = (['start', 'end'] as const).flatMap((marker) =>
    window[marker] ? [{ marker, pattern: everyMatch(window[marker]) }] : [],
  );
  const splitter = new LineSplitter((line) => {
    const [, day, time, milliseconds, text] = STAMPED.exec(line) ?? [];
    if (text === undefined || !sought[0] || matchesIn(cleanLine(text), sought[0].pattern, log).length === 0) return;
    found[sought.shift()!.marker] = new Date(`${day}T${time}.${milliseconds}`).getTime();
  });
  for await (const chunk of chunksOf(log.path, (size) => [log.from, size])) {
    splitter.push(chunk);
    if (sought.length === 0) break;
  }
  return found;
}
