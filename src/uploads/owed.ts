import { hash } from 'node:crypto';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { digestOf } from '../common/digest.ts';
import { ifPresent, textIfPresent, writeWhole } from '../common/files.ts';
import type { InstanceKey } from '../journal/records.ts';
import { readingOf } from '../plan/reading.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Task, Upload } from '../recipe/types.ts';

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

/** Knows which of a campaign's uploads have been added or edited since its work was finished. */
export class UploadBacklog {
  readonly added: [Task, Upload][] = [];
  private readonly file: string;
  private readonly recorded: string | undefined;
  private readonly digests: number[] = [];

  constructor({ recipe, resolver, history }: Workflow) {
    this.file = join(history.stateDir, 'uploads.json');
    this.recorded = textIfPresent(this.file);
    // The first run finds no file. What an earlier release finished is then taken to have been sent.
    const known = this.recorded === undefined ? undefined : (JSON.parse(this.recorded) as number[]);
    for (const task of recipe.tasks) {
      for (const upload of task.uploads) {
        const { target, from, to } = upload;
        const texts = to ? [from, to] : [from];
        const { variables } = readingOf(recipe, task, resolver.scopes, texts);
        const place = [target.endpointUrl, target.bucket, target.prefix];
        const digest = digestOf(JSON.stringify([task.name, place, texts.map(({ source }) => source), [...variables]]));
        this.digests.push(digest);
        if (known && !known.includes(digest)) this.added.push([task, upload]);
      }
    }
  }

  /** Every finished instance has now been offered to every upload. */
  settle(): void {
    const text = JSON.stringify(this.digests);
    if (text !== this.recorded) writeWhole(this.file, text, { flush: true });
  }
}
