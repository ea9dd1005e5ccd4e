import { basename, resolve } from 'node:path';
import type { Mapping } from '../expression/index.ts';
import { flatKey } from '../journal/unit-keys.ts';
import type { Places } from '../plan/places.ts';
import type { Text, Upload, UploadAll } from '../recipe/types.ts';
import { isFolderKey, keyOf, withSuffixes } from './keys.ts';
import type { Instance } from '../run/attempt/judge.ts';
import type { LaunchContext } from '../run/launch/context.ts';

/** An upload of one instance, with its expressions resolved. */
export interface PlannedUpload {
  readonly from: string;
  readonly to: string;
  /** The whole key, made this instance's own, of what would otherwise be called `name` under the prefix. */
  keyFor(name: string): string;
}

export function planUpload(
  places: Places,
  { unitTask, replica }: Instance,
  upload: Upload,
  scope: Mapping,
): PlannedUpload {
  const { replicas, of } = places.graph.stageOf(unitTask);
  const to = upload.to?.render(scope) ?? '';
  const stem = replicas && !reads(upload.to, 'task', ['name']) ? [places.instanceStem(unitTask, replica)] : [];
  const id = of.parent && of.units.ids[places.graph.unitOf(unitTask)];
  const namesUnit = [upload.to, isFolderKey(to) ? upload.from : undefined].some((text) =>
    reads(text, 'unit', ['id', 'name']),
  );
  return {
    from: resolve(places.dirOf(unitTask, replica), upload.from.render(scope)),
    to,
    keyFor(name) {
      // A part of the id, as in `unit.id[:2]`, does not tell units apart.
      const unit = !id || (namesUnit && name.includes(id)) ? [] : [flatKey(id)];
      return withSuffixes(keyOf(upload.target.prefix, name), [...stem, ...unit]);
    },
  };
}

export function archiveKey(context: LaunchContext, { target, to }: UploadAll): string {
  const { recipe, runDir, scopes } = context.places;
  const given = to?.render(context.withRun(scopes.of())) ?? '';
  const usual = `${recipe.settings.stateDir ? recipe.name : basename(runDir)}.zip`;
  return keyOf(target.prefix, isFolderKey(given) ? given + usual : given);
}

function reads(text: Text | undefined, context: string, keys: readonly string[]): boolean {
  return text?.references.some(({ path }) => path[0] === context && keys.includes(path[1] ?? '')) ?? false;
}
