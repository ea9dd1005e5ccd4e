import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { UserError } from '../common/errors.ts';
import type { Instance } from '../plan/graph.ts';
import type { Places } from '../plan/places.ts';
import type { LogRange } from '../probes/log-lines.ts';

/** Gives `read` the log that speaks for work made elsewhere: what the task's `on_adopt` prints, or else its own. */
export async function withAdoptionLog<T>(
  places: Places,
  { unitTask, replica }: Instance,
  read: (log: LogRange) => Promise<T>,
): Promise<T> {
  const { onAdopt } = places.taskOf(places.graph.stageOf(unitTask));
  if (onAdopt.length === 0) return read({ path: places.logOf(unitTask, replica), from: 0, prefixed: false });
  const scope = places.scopeOf(unitTask, replica);
  const script = onAdopt.map((line) => line.render(scope)).join('\n');
  const { failed, all, shortMessage } = await execa('bash', ['-euo', 'pipefail', '-c', script], {
    cwd: places.dirOf(unitTask, replica),
    stdin: 'ignore',
    all: true,
    reject: false,
  });
  if (failed) throw new UserError(`on_adopt failed: ${all?.split('\n').at(-1) || shortMessage}`);
  const folder = await mkdtemp(join(tmpdir(), 'spflow-adopt-'));
  try {
    const path = join(folder, 'on_adopt.log');
    await writeFile(path, `${all}\n`);
    return await read({ path, from: 0, prefixed: false });
  } finally {
    await rm(folder, { recursive: true });
  }
}
