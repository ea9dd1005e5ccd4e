import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { digestOf } from '../common/digest.ts';
import { ifPresent, writeWhole } from '../common/files.ts';
import { readingOf } from '../plan/reading.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Task, Upload } from '../recipe/types.ts';

/** Knows which of a campaign's uploads have been added or edited since its work was finished. */
export class UploadBacklog {
  readonly added: [Task, Upload][] = [];
  private readonly file: string;
  private readonly recorded: string | undefined;
  private readonly digests: number[] = [];

  constructor({ recipe, resolver, history }: Workflow) {
    this.file = join(history.stateDir, 'uploads.json');
    this.recorded = ifPresent(this.file, () => readFileSync(this.file, 'utf8'));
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
