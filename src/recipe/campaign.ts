import { resolve } from 'node:path';
import type * as Format from './generated/format.ts';
import { findCycles, pathOf } from './graph.ts';
import type { Reader } from './reader.ts';
import { CAMPAIGN, PLAIN } from './settings.ts';
import { textOf } from './text.ts';
import { entriesOf, type Named, positionOf, scalarAt } from './tree.ts';
import type { Recipe, UnitKind } from './types.ts';

export function readCampaign(
  spec: Format.Campaign | undefined,
  recipe: Pick<Recipe, 'name' | 'workspaceDir'>,
  read: Reader,
): Pick<Recipe, 'isCampaign' | 'settings' | 'kinds'> {
  if (!spec) return { isCampaign: false, settings: PLAIN, kinds: [] };
  const diskBudget = read.word(spec.disk_budget) ? read.size(spec.disk_budget) : undefined;
  const clean = read.boolean(spec.clean) ?? CAMPAIGN.clean;
  if (diskBudget !== undefined && !clean) {
    read.problems.error(
      'A disk budget is kept by reclaiming products, so it cannot go with "clean: false".',
      spec.clean?.at,
    );
  }
  const entries = new Map(entriesOf(spec.units).map((entry) => [entry.name, entry]));
  const kinds = [...entries.values()].map((entry) => ({
    ...readKind(entry, recipe.workspaceDir, read),
    of: read.lookUp(entry.spec.of, 'unit kind', entries)?.name,
  }));
  // Without its parent, a kind would only lead to errors that follow from this one.
  if (kinds.some(({ name, of }) => !of && entries.get(name)?.spec.of)) read.problems.throwIfAny();
  const stateDir = resolve(recipe.workspaceDir, read.word(spec.state_dir) ?? `.spflow/${recipe.name}`);
  const keepGoing = read.boolean(spec.keep_going) ?? CAMPAIGN.keepGoing;
  const settings = { ...CAMPAIGN, stateDir, diskBudget, keepGoing, clean };
  return { isCampaign: true, settings, kinds: parentsFirst(kinds, read) };
}

/** Any finite number, also one that a list holds as text. */
export function parseCoordinate(text: string): number | undefined {
  return text.trim() !== '' && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

function readKind({ name, at, spec }: Named<Format.UnitKind>, workspaceDir: string, read: Reader): UnitKind {
  const { problems } = read;
  if (!/^\w[\w-]*$/.test(name)) problems.error('A unit kind\'s name is made of letters, digits, "_" and "-".', at);
  if (!spec.file === !spec.values) {
    const hint = spec.file ? ' Set the other to null.' : '';
    problems.error(
      `Unit kind "${name}" needs either "file" or "values".${hint}`,
      spec.file ? positionOf(spec, 'values') : at,
    );
  }
  if (spec.values && spec.listed_by)
    problems.error('"listed_by" needs the "file" that the task writes.', spec.listed_by.at);
  if (spec.values && spec.id_column) problems.error('"id_column" needs a .csv or .tsv "file".', spec.id_column.at);
  if (spec.shared && !spec.of)
    problems.error('"shared" needs "of": it says whether two parents can list the same unit.', spec.shared.at);
  const shared = spec.of && read.boolean(spec.shared);
  const [x, y] = spec.position ?? [];
  const usualDir = `${shared === false ? '${{ parent.dir }}/' : ''}${name}/\${{ unit.id }}`;
  return {
    name,
    at,
    shared,
    listedBy: read.string(spec.listed_by),
    source: spec.file
      ? { file: textOf(spec.file) }
      : { values: read.strings(spec.values), at: positionOf(spec, 'values') },
    idPattern: read.regex(spec.id),
    idColumn: read.word(spec.id_column),
    dir: textOf(spec.dir ?? scalarAt(usualDir, at, workspaceDir)),
    position: x && y && [textOf(x), textOf(y)],
    ignore: read.strings(spec.ignore),
  };
}

function parentsFirst(kinds: readonly UnitKind[], { problems }: Reader): UnitKind[] {
  const byName = new Map(kinds.map((kind) => [kind.name, kind]));
  const edges = new Map(kinds.map(({ name, of, at }) => [name, of ? [{ task: of, at }] : []]));
  const cycles = findCycles(edges);
  for (const cycle of cycles) {
    problems.error(`These unit kinds are "of" each other in a cycle: ${pathOf(cycle)}.`, cycle[0]?.at);
  }
  if (cycles.length > 0) problems.throwIfAny();
  const ordered = new Set<UnitKind>();
  const add = (kind: UnitKind): void => {
    const parent = kind.of && byName.get(kind.of);
    if (parent) add(parent);
    ordered.add(kind);
  };
  kinds.forEach(add);
  return [...ordered];
}
