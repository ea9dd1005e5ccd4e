import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { ifPresent } from '../../common/files.ts';
import { LEFT_IN_PODS } from '../../operators/k8s/outputs.ts';
import type { Hook } from '../hooks.ts';
import type { Session } from '../session.ts';

/** Nobody reads the log of a task that succeeded, so the run itself says which files went with its pods. */
export function lossWarningsOf({ layout: { graph, places }, office }: Session): Hook {
  return {
    ended({ attempt: { unitTask, replica } }) {
      const file = join(places.dirOf(unitTask, replica), LEFT_IN_PODS);
      const notes = ifPresent(file, () => readFileSync(file, 'utf8'));
      if (notes === undefined) return;
      rmSync(file);
      for (const note of new Set(notes.trim().split('\n')))
        office.notice(`Warning: files of ${graph.nameOf(unitTask, replica)} are lost. They were ${note}`);
    },
  };
}
