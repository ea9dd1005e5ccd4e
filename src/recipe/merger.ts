import { isDeepStrictEqual } from 'node:util';
import { didYouMean } from '../common/nearest.ts';
import { formatPosition } from './diagnostics.ts';
import { type Node, toPlain } from './tree.ts';
import type { Diagnostic } from './types.ts';

/** Lays one tree over another: mappings merge key by key, and anything else replaces. */
export class Merger {
  /** Values that a later file replaced. */
  readonly overrides: Diagnostic[] = [];
  private readonly doubtful = new Map<Node, Diagnostic>();
  private readonly effective = new Set<Node>();

  file(earlier: Node, later: Node): Node {
    return this.merge(earlier, later, [], 'file');
  }

  /** Replacing a template's value is what a task is for, so it gets no notice, and the task's positions win. */
  template(template: Node, task: Node): Node {
    return this.merge(template, task, [], 'template');
  }

  /** The nulls that removed nothing, and whose keys are near others. */
  misspeltRemovals(): Diagnostic[] {
    return [...this.doubtful].flatMap(([removal, warning]) => (this.effective.has(removal) ? [] : warning));
  }

  private merge(earlier: Node, later: Node, path: readonly string[], over: 'file' | 'template'): Node {
    if (earlier.kind !== 'map' || later.kind !== 'map') {
      if (later.kind === 'null') this.effective.add(later);
      if (over === 'file' && earlier.kind !== 'null' && !isDeepStrictEqual(toPlain(earlier), toPlain(later))) {
        const change = later.kind === 'null' ? 'removes' : 'replaces';
        const message = `${path.join('.')} ${change} the value from ${formatPosition(earlier.at)}`;
        this.overrides.push({ message, at: later.at });
      }
      return later;
    }
    const entries = new Map(earlier.entries);
    for (const [key, entry] of later.entries) {
      const old = entries.get(key);
      // The last name that is not null wins, as in sflow.
      if (old && entry.value.kind === 'null' && path.join() === 'workflow' && key === 'name') continue;
      const hint = !old && entry.value.kind === 'null' && didYouMean(key, earlier.entries.keys());
      if (hint) this.doubtful.set(entry.value, { message: `There is no "${key}" to remove.${hint}`, at: entry.keyAt });
      const value = old ? this.merge(old.value, entry.value, [...path, key], over) : entry.value;
      entries.set(key, { keyAt: old && over === 'file' && value !== entry.value ? old.keyAt : entry.keyAt, value });
    }
    const { at } = over === 'file' ? earlier : later;
    return { kind: 'map', entries, at, abbreviated: earlier.abbreviated && later.abbreviated };
  }
}
