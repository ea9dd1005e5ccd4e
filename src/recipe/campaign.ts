import { resolve } from 'node:path';
import { checkFactors, kindsNamedBy } from './crosses.ts';
import type * as Format from './generated/format.ts';
import { findCycles, pathOf } from './graph.ts';
import { KindGraph, stepsUp } from './kind-graph.ts';
import { parseBoolean, type Reader } from './reader.ts';
import { CAMPAIGN, PLAIN } from './settings.ts';
import { isTemplate, textOf } from './text.ts';
import { entriesOf, type Named, positionOf, scalarAt } from './tree.ts';
import type { Position, Recipe, UnitKind } from './types.ts';
import { keyMeantBy } from './unit-ids.ts';

const SOURCES = ['file', 'values', 'glob', 'grid', 'cross'] as const;
const TABLE_KEYS = ['id_column', 'refs', 'distinct'] as const;

export function readCampaign(
  spec: Format.Campaign | undefined,
  recipe: Pick<Recipe, 'name' | 'workspaceDir'>,
  read: Reader,
): Pick<Recipe, 'isCampaign' | 'settings'> & { readonly kinds: UnitKind[] } {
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
    ...readKind(entry, entries, recipe.workspaceDir, read),
    ...readLinks(entry.spec, entries, read),
  }));
  // Without what is above it, a kind would only lead to errors that follow from this one.
  if (kinds.some(({ isWhole }) => !isWhole)) read.problems.throwIfAny();
  const ordered = parentsFirst(
    kinds.map(({ isWhole: _, ...kind }) => kind),
    read,
  );
  for (const { factors, source } of ordered)
    if (factors && 'cross' in source) checkFactors(factors, ordered, source.cross, read);
  checkWithin(ordered, read);
  const stateDir = resolve(recipe.workspaceDir, read.word(spec.state_dir) ?? `.spflow/${recipe.name}`);
  const keepGoing = read.boolean(spec.keep_going) ?? CAMPAIGN.keepGoing;
  const settings = {
    ...CAMPAIGN,
    stateDir,
    diskBudget,
    keepGoing,
    clean,
    fitsRequests: read.boolean(spec.fit_requests) ?? false,
  };
  return { isCampaign: true, settings, kinds: ordered };
}

/** Any finite number, also one that a list holds as text. */
export function parseCoordinate(text: string): number | undefined {
  return text.trim() !== '' && Number.isFinite(Number(text)) ? Number(text) : undefined;
}

function readKind(
  { name, at, spec }: Named<Format.UnitKind>,
  entries: ReadonlyMap<string, unknown>,
  workspaceDir: string,
  read: Reader,
): UnitKind {
  const { problems } = read;
  if (!/^\w[\w-]*$/.test(name)) problems.error('A unit kind\'s name is made of letters, digits, "_" and "-".', at);
  checkKeys(name, at, spec, read);
  if (spec.shared && !spec.of)
    problems.error('"shared" needs "of": it says whether two parents can list the same unit.', spec.shared.at);
  const word = spec.of && read.word(spec.shared);
  const within = word && parseBoolean(word) === undefined && entries.has(word) ? word : undefined;
  const shared = within ? true : spec.of && read.parse(spec.shared, 'true, false or a kind of unit', parseBoolean);
  const home = within ? `\${{ unit['${within}'].dir }}/` : shared === false ? '${{ parent.dir }}/' : '';
  const [x, y] = spec.position ?? [];
  if (spec.axes && !x)
    problems.error('"axes" names the axes of a map, which needs "position".', positionOf(spec, 'axes'));
  const usualDir = `${home}${name}/\${{ unit.id }}`;
  return {
    name,
    at,
    shared,
    within,
    listedBy: read.string(spec.listed_by),
    source: readSource(spec, read),
    idPattern: read.regex(spec.id),
    idColumns: read.strings(spec.id_column).flatMap((column) => column.trim() || []),
    distinct: read.boolean(spec.distinct) ?? false,
    dir: textOf(spec.dir ?? scalarAt(usualDir, at, workspaceDir)),
    position: x && y && [textOf(x), textOf(y)],
    axes: spec.axes?.map((axis) => read.string(axis) ?? ''),
    allowEmpty: read.boolean(spec.allow_empty) ?? false,
    ignore: read.strings(spec.ignore).map((text) => (spec.cross ? text : keyMeantBy({ shared, within }, text))),
  };
}

function checkKeys(name: string, at: Position, spec: Format.UnitKind, { problems }: Reader): void {
  const [source, second] = SOURCES.filter((key) => spec[key]);
  if (!source) problems.error(`Unit kind "${name}" needs one of "file", "values", "glob", "grid" or "cross".`, at);
  if (second)
    problems.error(
      `Unit kind "${name}" has both "${source}" and "${second}". Set the other to null.`,
      positionOf(spec, second),
    );
  if (!source || second) return;
  const refuse = (keys: readonly (keyof Format.UnitKind)[], why: string): void => {
    for (const key of keys) if (spec[key]) problems.error(`"${key}" ${why}`, positionOf(spec, key));
  };
  if (source !== 'file') refuse(['listed_by'], 'needs the "file" that the task writes.');
  if (source === 'values') refuse(TABLE_KEYS, 'needs columns: a .csv or .tsv "file", a "glob" or a "grid".');
  if (source === 'cross')
    refuse([...TABLE_KEYS, 'of', 'id'], 'cannot go with "cross", whose units are those of its kinds.');
}

function readSource(spec: Format.UnitKind, read: Reader): UnitKind['source'] {
  if (spec.file) return { file: textOf(spec.file) };
  if (spec.glob) return { glob: textOf(spec.glob) };
  if (spec.cross) return { cross: positionOf(spec, 'cross') };
  if (!spec.grid) return { values: read.strings(spec.values), at: positionOf(spec, 'values') };
  const grid = entriesOf(spec.grid).map(({ name, at, spec: values }): [string, string[]] => {
    if (name === 'id' || name === 'dir') read.problems.error(`A unit has its own "${name}". Choose another name.`, at);
    return [name, [...new Set(read.strings(values))]];
  });
  if (grid.length === 0)
    read.problems.error('A grid needs columns, as in { lr: [0.1, 0.01] }.', positionOf(spec, 'grid'));
  return { grid: new Map(grid), at: positionOf(spec, 'grid') };
}

/** `isWhole` is false if a kind that it names is unknown. */
function readLinks(
  spec: Format.UnitKind,
  entries: ReadonlyMap<string, Named<Format.UnitKind>>,
  read: Reader,
): Pick<UnitKind, 'of' | 'refs' | 'factors'> & { readonly isWhole: boolean } {
  const of = read.lookUp(spec.of, 'unit kind', entries)?.name;
  const factors = spec.cross && kindsNamedBy(spec.cross, entries, read);
  const refs = entriesOf(spec.refs).map(({ name: column, at, spec: scalar }): [string, string] => {
    const isReversed = entries.has(column) && !entries.has(scalar.text) && !isTemplate(scalar);
    const target = isReversed
      ? read.problems.error(
          `There is no unit kind "${scalar.text}". The column comes first: { ${scalar.text}: ${column} }.`,
          scalar.at,
        )
      : read.lookUp(scalar, 'unit kind', entries);
    if (target?.spec.cross)
      read.problems.error(`"${target.name}" is a cross. Give each of its kinds a column.`, scalar.at);
    if (['id', 'name', 'dir'].includes(column))
      read.problems.error(`A unit has its own "${column}", so that column cannot name another. Rename the column.`, at);
    return [column, target?.name ?? ''];
  });
  const isWhole = !spec.of === !of && !spec.cross === !factors && refs.every(([, kind]) => kind);
  return { of, factors, refs: refs.length > 0 ? Object.fromEntries(refs) : undefined, isWhole };
}

function checkWithin(kinds: readonly UnitKind[], { problems }: Reader): void {
  const graph = new KindGraph(kinds);
  for (const { name, of = '', within, at, dir } of kinds) {
    if (!within) continue;
    if (within === name || !graph.above(of).includes(within) || !graph.namedUnits(of).has(within)) {
      const advice = within === of ? 'Write "shared: false".' : `Each ${of} must lie under just one ${within}.`;
      problems.error(`Units of ${name} cannot be shared within a ${within}. ${advice}`, at);
      problems.throwIfAny();
    }
    if (!dir.references.some(({ path: [root, field] }) => root === 'unit' && field === within))
      problems.error(
        `Each ${within} has its own units of ${name}, so "dir" must read \${{ unit.${within}.id }}.`,
        dir.at,
      );
  }
}

function parentsFirst(kinds: readonly UnitKind[], { problems }: Reader): UnitKind[] {
  const byName = new Map(kinds.map((kind) => [kind.name, kind]));
  const edges = new Map(
    kinds.map((kind) => [kind.name, stepsUp(kind).map((step) => ({ task: step.kind, at: kind.at }))]),
  );
  const cycles = findCycles(edges);
  for (const cycle of cycles) {
    problems.error(`These unit kinds lie under each other in a cycle: ${pathOf(cycle)}.`, cycle[0]?.at);
  }
  if (cycles.length > 0) problems.throwIfAny();
  const ordered = new Set<UnitKind>();
  const add = (kind: UnitKind): void => {
    if (ordered.has(kind)) return;
    for (const above of stepsUp(kind).flatMap((step) => byName.get(step.kind) ?? [])) add(above);
    ordered.add(kind);
  };
  kinds.forEach(add);
  return [...ordered];
}
