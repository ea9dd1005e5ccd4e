import { hash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ifPresent, writeWhole } from '../common/files.ts';
import type { InstanceKey } from '../journal/records.ts';

/** A file of a finished instance that its storage did not take, under `on_error: warn`. */
export interface OwedUpload {
  readonly instance: InstanceKey;
  readonly identity: number;
  readonly target: string;
  readonly key: string;
  /** Relative to the state, so that a moved or copied workspace sends its own file. */
  readonly path: string;
  readonly size: number;
  readonly modified: number;
}

/** One small file in the state for each object that a later run is to send. */
export class OwedUploads {
  private readonly folder: string;
  private readonly names: Set<string>;

  constructor(stateDir: string) {
    this.folder = join(stateDir, 'owed-uploads');
    // A longer name is a draft that a crash left.
    const names = ifPresent(this.folder, () => readdirSync(this.folder)) ?? [];
    this.names = new Set(names.filter((name) => name.endsWith('.json')));
  }

  all(): OwedUpload[] {
    return [...this.names].map((name) => JSON.parse(readFileSync(join(this.folder, name), 'utf8')) as OwedUpload);
  }

  add(owed: OwedUpload): void {
    const name = nameOf(owed.target, owed.key);
    writeWhole(join(this.folder, name), JSON.stringify(owed), { flush: true });
    this.names.add(name);
  }

  /** Also when another instance has written the object, which the older file must not replace. */
  remove(target: string, key: string): void {
    const name = this.names.size > 0 ? nameOf(target, key) : '';
    if (this.names.delete(name)) rmSync(join(this.folder, name), { force: true });
  }
}

function nameOf(target: string, key: string): string {
  return `${hash('sha256', `${target}\0${key}`).slice(0, 32)}.json`;
}
