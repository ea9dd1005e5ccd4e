import { closeSync, openSync } from 'node:fs';
import { ifPresent } from '../common/files.ts';
import { journalPath } from './history.ts';
import { decodeLine, forEachLine } from './lines.ts';
import type { EndRecord, InstanceKey, JournalRecord, StartRecord } from './records.ts';

type Timed = InstanceKey & { readonly at: number };

/** What the timeline and the disk need of the records. */
export type Skimmed =
  | Extract<JournalRecord, { t: 'plan' | 'run' | 'finish' }>
  | (Timed & Pick<StartRecord, 't' | 'queued' | 'takesOver'>)
  | (Timed & Pick<EndRecord, 't' | 'seconds' | 'failure' | 'bytes'>)
  | (Timed & { readonly t: 'reclaim'; readonly product: string })
  | (Timed & { readonly t: 'lost'; readonly product: string });

const TYPE = /^\{"crc":"\w{8}","t":"(?:plan|run|finish|start|end|reclaim|lost)"/;
const TEXT = String.raw`"([^"\\]*)"`;
/** How nearly every line begins, up to where the fields that are needed end. */
const USUAL = new RegExp(
  `^.{18}"t":"(start|end|reclaim)","task":${TEXT},"kind":${TEXT},"unit":${TEXT}(?:,"replica":${TEXT}|(?!,"replica"))` +
    String.raw`[^{]*?,"at":(\d+)(?:,"product":${TEXT}|,"identity":\d+,"exitCode":0,"seconds":([\d.]+)[,}])?`,
);
const UNUSUAL = /"(?:failure|queued|takesOver|bytes)":/;

/** Opening the state has already checked the journal. Parsing every record whole would take most of the report's time. */
export function skimJournal(stateDir: string, visit: (record: Skimmed) => void): void {
  const path = journalPath(stateDir);
  const fd = ifPresent(path, () => openSync(path, 'r'));
  if (fd === undefined) return;
  forEachLine(fd, 0, (line) => {
    const text = line.toString();
    const record = skim(text) ?? (TYPE.test(text) ? decodeLine<Skimmed>(line) : undefined);
    if (record) visit(record);
    return true;
  });
  closeSync(fd);
}

function skim(line: string): Skimmed | undefined {
  const match = USUAL.exec(line);
  if (!match) return undefined;
  const [, t, task, kind, unit, replica, at, product, seconds] = match;
  if ((t === 'end' && !seconds) || (t === 'reclaim' ? !product : UNUSUAL.test(line))) return undefined;
  return { t, task, kind, unit, replica, at: Number(at), product, seconds: Number(seconds) } as Skimmed;
}
