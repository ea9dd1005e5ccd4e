import type { Facts } from './outline.ts';
import type { NamedFilesRecord } from './records.ts';

/** The set of an attempt that named no file. A row's 0 means that nothing was recorded. */
export const NO_FILES = 1;

export interface NamedFilesData {
  readonly sets: [number, Facts][];
  readonly edits: [number, Facts][];
  readonly written: [string, number][];
}

/** The files that scripts were found to name. Instances that read the same share one set, so a plan looks at each once. */
export class NamedFiles {
  /** Labels and digests, by the set's number. */
  readonly sets: Map<number, Facts>;
  /** The members of a set that the last plan found changed, with their digests then. */
  readonly edits: Map<number, Facts>;
  /** Files that tasks write to, and so do not count, with the definition of the task that was seen to. */
  readonly written: Map<string, number>;

  constructor(data?: NamedFilesData) {
    this.sets = new Map(data?.sets);
    this.edits = new Map(data?.edits);
    this.written = new Map(data?.written);
  }

  apply(record: NamedFilesRecord): void {
    if (record.t === 'fileset') this.sets.set(record.id, record.files);
    else if (record.t === 'edited' && record.now) this.edits.set(record.id, record.now);
    else if (record.t === 'edited') this.edits.delete(record.id);
    else if (record.by) this.written.set(record.label, record.by);
    else this.written.delete(record.label);
  }

  pack(): NamedFilesData {
    return { sets: [...this.sets], edits: [...this.edits], written: [...this.written] };
  }
}
