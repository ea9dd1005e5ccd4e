// What users and their machines do to a campaign. A change gives its words, or nothing if it does not apply.
import * as fs from 'node:fs';
import { BANDS, BROKEN, ITEMS, PARTS, somePathOf, targetsOf, taskOfPath, versionOf } from './project.ts';
import { VALUE_EDITS } from './values.ts';
import { filesOf } from './world.ts';

const another = (dice, choices, now) => dice.pick(choices.filter((choice) => choice !== now));

/** There are three versions of each source, all of one size, so an edit often goes back to an earlier one. */
function editSource({ project, dice }, use, sourceOf) {
  const task = dice.pick(project.tasks.filter(({ uses }) => uses.includes(use)));
  if (!task) return undefined;
  const source = sourceOf(task);
  project.versions[source] = another(dice, [1, 2, 3], versionOf(project, source));
  return `set ${source} to version ${project.versions[source]}`;
}

function toggle(list, id) {
  const changed = list.includes(id) ? list.filter((other) => other !== id) : [...list, id];
  return changed.length > 0 ? changed : undefined;
}

const EDITS = [
  ...VALUE_EDITS,
  ({ project, dice }) => {
    const task = dice.pick(project.tasks);
    task.script = another(dice, [1, 2, 3], task.script);
    return `set the script of ${task.name} to version ${task.script}`;
  },
  (world) => editSource(world, 'program', ({ name }) => `bin/${name}.sh`),
  (world) => editSource(world, 'input', () => 'data/common.txt'),
  (world) => editSource(world, 'own input', () => `data/${world.dice.pick(world.project.items)}.txt`),
  (world) => editSource(world, 'variable', () => 'variable'),
  (world) => editSource(world, 'env', () => 'env'),
  (world) => editSource(world, 'column', () => `colour of ${world.dice.pick(world.project.items)}`),
  ({ project, dice }) => {
    const items = toggle(project.items, dice.pick(ITEMS));
    project.items = items ?? project.items;
    return items && `list the items ${items}`;
  },
  ({ project, dice }) => {
    const item = dice.pick(project.items);
    const parts = project.parts && toggle(project.partsOf[item], dice.pick(PARTS));
    if (!parts) return undefined;
    project.partsOf[item] = parts;
    return `list the parts ${parts} for ${item}`;
  },
  ({ project: { tables }, dice }) => {
    const bands = tables && toggle(tables.bands, dice.pick(BANDS));
    if (bands) tables.bands = bands;
    return bands && `list the bands ${bands}`;
  },
  ({ project: { tables } }) => {
    if (tables) tables.isSwapped = !tables.isSwapped;
    return tables && 'swap the items of each pair';
  },
  ({ project, dice }) => {
    if (!project.tasks.some(({ isSplit }) => isSplit)) return undefined;
    const key = dice.pick(['size', 'chunks']);
    project[key] = another(dice, [1, 2, 3], project[key]);
    return `set the ${key} of splits to ${project[key]}`;
  },
];

function changeLife(world) {
  const { project, dice } = world;
  const task = dice.pick(project.tasks.filter(({ life, isSplit }) => life !== 'persistent' && !isSplit));
  if (!task) return undefined;
  task.life = another(dice, ['temporary', 'plain', 'final'], task.life);
  world.mayRefuse = true;
  return `make the product of ${task.name} ${task.life}`;
}

/** Between the items and the whole, where nothing else in the recipe has to change with it. */
function changeKind(world) {
  const { project, dice } = world;
  const mayMove = (task) =>
    ['', 'item'].includes(task.kind) &&
    !task.uses.some((source) => ['column', 'own input'].includes(source)) &&
    project.tasks
      .filter((other) => other === task || other.reads.includes(task) || task.reads.includes(other))
      .every(({ kind, isSplit, isGrouped, when }) => kind !== 'band' && !isSplit && !isGrouped && !when?.name);
  const task = dice.pick(project.tasks.filter(mayMove));
  if (!task) return undefined;
  task.kind = task.kind ? '' : 'item';
  // What it left under its other kind is not this work's.
  world.mayRefuse = true;
  return `run ${task.name} for ${task.kind ? 'each item' : 'the whole'}`;
}

function purge({ place, dice, project }, paths) {
  const path = dice.pick(paths);
  if (!path) return undefined;
  const all = dice.chance(30) ? paths.filter((one) => taskOfPath(project, one) === taskOfPath(project, path)) : [path];
  for (const one of all) fs.rmSync(place.path(one), { recursive: true, force: true, maxRetries: 5 });
  return `delete ${all.join(' ')}`;
}

const PURGES = [
  (world) => purge(world, world.products()),
  (world) => purge(world, world.products()),
  ({ place, dice, project }) => {
    const dir = dice.pick(['item', 'part', 'cell', `item/${dice.pick(project.items)}`].filter(place.exists));
    // In one step, since the task of a killed driver may still be writing in it.
    if (dir) fs.renameSync(place.path(dir), fs.mkdtempSync(place.path('../purged-')));
    return dir && `delete the folder ${dir}`;
  },
];

/** A persistent product is there to be changed in place, so spflow promises nothing about what is in it. */
function meddle(change) {
  return (world) => {
    const { project, place, dice } = world;
    const path = dice.pick(world.products().filter((one) => taskOfPath(project, one).life !== 'persistent'));
    if (!path) return undefined;
    const isFolder = fs.statSync(place.path(path)).isDirectory();
    const files = isFolder ? fs.readdirSync(place.path(path)).map((name) => `${path}/${name}`) : [path];
    return files.length > 0 ? change(world, { path, isFolder, files }) : undefined;
  };
}

function writeOwnFile(world, path, size) {
  const text = `${world.story.length}.${world.foreign.size} is mine`.padEnd(size, '.');
  world.place.write(path, text);
  world.foreign.set(text, path);
  world.mayRefuse = true;
}

const MEDDLING = [
  meddle((world, { path, isFolder, files }) => {
    for (const file of files) isFolder ? world.place.remove(file) : world.place.write(file, '');
    world.mayRefuse ||= !isFolder;
    return `empty ${path}`;
  }),
  meddle((world, { isFolder, files }) => {
    const file = world.dice.pick(files);
    // A folder is known by the names and sizes of its files, and a lone file by its content too.
    const size = fs.statSync(world.place.path(file)).size + (isFolder || world.dice.chance(50) ? 7 : 0);
    writeOwnFile(world, file, size);
    return `overwrite ${file} with ${size} bytes`;
  }),
  meddle(({ place }, { path, files }) => {
    for (const file of [path, ...files]) fs.utimesSync(place.path(file), 2e9, 2e9);
    return `touch ${path}`;
  }),
  meddle(({ place, dice }, { isFolder, files }) => {
    const file = dice.pick(files);
    return isFolder ? (place.remove(file) ?? `delete ${file}`) : undefined;
  }),
  putOwnFile,
];

export function putOwnFile(world) {
  const { project, place, dice } = world;
  const task = dice.pick(project.tasks.filter(({ life }) => life !== 'persistent'));
  const path = somePathOf(project, task, dice);
  fs.rmSync(place.path(path), { recursive: true, force: true });
  const file = dice.chance(50) ? path : `${path}/notes`;
  writeOwnFile(world, file, 30);
  return `put the user's own file at ${file}`;
}

function copyWorkspace(world) {
  const { place, dice } = world;
  const how = dice.pick(['move', 'copy', 'copy, with new times,']);
  world.place = world.newFolder();
  if (how === 'move') fs.renameSync(place.dir, world.place.dir);
  else {
    fs.cpSync(place.dir, world.place.dir, { recursive: true, preserveTimestamps: how === 'copy' });
    world.originals.push([place.dir, filesOf(place.dir)]);
  }
  return `${how} the workspace to ${world.place.dir}`;
}

function restoreState(world) {
  const { place, dice, backups } = world;
  const backup = dice.pick(backups.slice(0, -1));
  if (!backup) return undefined;
  place.remove('.spflow/first');
  fs.cpSync(backup.dir, place.path('.spflow/first'), { recursive: true, preserveTimestamps: true });
  world.mayRefuse = true;
  return `put back the state as it was after line ${backup.line}`;
}

export function backUpState(world) {
  const dir = world.gate.path(`backup-${world.backups.length}`);
  fs.cpSync(world.place.path('.spflow/first'), dir, { recursive: true, preserveTimestamps: true });
  world.backups.push({ dir, line: world.story.length });
}

/** Makes one of these changes that applies, and says whether there was one. */
export function change(world, changes, when = '') {
  for (let tries = 0; tries < 20; tries++) {
    const words = world.dice.pick(changes)(world);
    if (!words) continue;
    world.story.push(when + words);
    world.save();
    world.forgetLostFiles();
    return true;
  }
  return false;
}

/** A run in which `act` strikes while a task is about to read, or has half written its product. */
async function interrupt(world, act) {
  const { dice } = world;
  // Without work to do, there would be no middle of the run.
  if (world.backups.length > 0) change(world, [...EDITS, ...PURGES]);
  const [stopAt, jobs, before] = [
    1 + dice.below(world.backups.length > 0 ? 4 : 8),
    dice.pick(['1', '3']),
    world.moment,
  ];
  const result = await world.runUntilGate(stopAt, jobs, (...run) => act(`at gate ${stopAt} of a run, `, ...run));
  world.story.push(`that run, with -j ${jobs}: ${result.signal ?? `exit ${result.code}`}`);
  if (result.wasReached && (result.signal || result.code > 128)) world.assertNothingLost();
  else await world.judge(result, [world.moment, before]);
}

export const editInMidRun = (world) => interrupt(world, (when) => change(world, EDITS, when));

function purgeInMidRun(world) {
  const isIntermediate = (path) => !targetsOf(world.project).includes(taskOfPath(world.project, path));
  return interrupt(world, (when) => change(world, [() => purge(world, world.products().filter(isIntermediate))], when));
}

export async function kill(world) {
  const { dice } = world;
  await interrupt(world, async (when, { pid }, result) => {
    const [signal, isGroup] = [dice.pick(['SIGKILL', 'SIGKILL', 'SIGINT']), dice.chance(50)];
    world.story.push(`${when}send ${signal} to the driver${isGroup ? "'s process group" : ''}`);
    process.kill(isGroup ? -pid : pid, signal);
    // Otherwise the task is let go at once, and may finish without its driver.
    if (dice.chance(70)) await result;
  });
  if (dice.chance(50)) change(world, [...EDITS, ...PURGES, changeLife]);
}

/** An edit that makes a task fail when it has written its products, and is then undone. */
async function failAndUndo(world) {
  const { project, dice } = world;
  const task = dice.pick(project.tasks);
  const setScript = (script) =>
    change(world, [() => `set the script of ${Object.assign(task, { script }).name} to version ${script}`]);
  const before = task.script;
  setScript(BROKEN);
  const result = await world.start(['-j', dice.pick(['1', '3'])]).result;
  world.story.push(`run it: exit ${result.code}`);
  await world.judge(result, [world.moment]);
  setScript(before);
  if (dice.chance(70)) change(world, [...EDITS, ...PURGES, ...PURGES]);
}

/** Neither campaign may destroy the final products of the other. */
async function runSecondCampaign(world) {
  if (world.place.exists('.spflow/second')) return;
  const finalsOf = (campaign) => {
    const isFinal = (path) => taskOfPath(world.project, path.replace(/\/lines$/, ''))?.life === 'final';
    const files = Object.entries(filesOf(world.place.dir));
    return files.filter(([path, text]) => isFinal(path) && text.includes(`the ${campaign} campaign`));
  };
  const firsts = finalsOf('first');
  for (const [path, text] of firsts) world.foreign.set(text, path);
  world.mayRefuse = true;
  await world.runToTheEnd('second');
  for (const [, text] of firsts) world.foreign.delete(text);
  for (const [path, text] of finalsOf('second')) world.foreign.set(text, path);
}

const one = (changes) => (world) => change(world, changes);
const two = (first, second) => (world) => [change(world, first), change(world, second)];

/** Each is followed by a run to the end. */
export const STEPS = [
  one(EDITS),
  one(EDITS),
  one(PURGES),
  one(MEDDLING),
  two(PURGES, EDITS),
  two(MEDDLING, EDITS),
  two(MEDDLING, EDITS),
  two(MEDDLING, PURGES),
  two([changeLife], [...EDITS, ...MEDDLING]),
  two([copyWorkspace], [...EDITS, ...PURGES, ...MEDDLING]),
  one([changeKind]),
  failAndUndo,
  failAndUndo,
  one([restoreState]),
  two([restoreState], EDITS),
  editInMidRun,
  editInMidRun,
  purgeInMidRun,
  kill,
  kill,
  runSecondCampaign,
];
