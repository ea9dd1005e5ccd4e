// Holds ShapePipe's configs against the stages that run them, and prints every mismatch.
// Usage: node check-configs.mjs TASKS_FILE
import * as fs from 'node:fs';
import { basename, dirname, join } from 'node:path';

const VARIABLE = /\$(?:\{(\w+)(?::-([^}]*))?\}|(\w+))/g;
const SIDE_FILE = /\$\{?SP_CONFIG\}?\/+([^\s,]+)/g;

/** Sections of options, as Python's configparser reads them. A line with neither "=" nor ":" sets nothing. */
function readConfig(path) {
  const sections = new Map([['DEFAULT', new Map()]]);
  let section;
  let option;
  for (const [index, raw] of fs.readFileSync(path, 'utf8').split('\n').entries()) {
    const text = raw.trim();
    const indent = raw.search(/\S/);
    if (/^($|[#;])/.test(text)) continue;
    const [, header] = /^\[(.+)\]/.exec(text) ?? [];
    const [, key, value] = /^(.+?)\s*[=:]\s*(.*)$/.exec(text) ?? [];
    if (option && indent > option.indent) option.value += ` ${text}`;
    else if (header) {
      section = sections.get(header) ?? new Map();
      sections.set(header, section);
      option = undefined;
    } else if (key) {
      option = { value, indent, at: `${basename(path)}:${index + 1}` };
      section?.set(key.toUpperCase(), option);
    }
  }
  return sections;
}

/** What each instance sets for itself, or nothing sets, stays as ${NAME}. */
function expand(value, { env }) {
  return value.replace(VARIABLE, (_, braced, fallback, bare) => {
    const name = braced ?? bare;
    const known = name in env ? env[name] : (process.env[name] ?? fallback);
    if (typeof known !== 'string') return `\${${name}}`;
    return known || (fallback ?? '');
  });
}

/** The folders that a list of modules writes: the runs of one that is listed twice are numbered. */
function runnerFolders(modules) {
  const runs = (name, list) => list.filter((other) => other === name).length;
  return modules.map((name, at) =>
    runs(name, modules) > 1 ? `${name}_run_${runs(name, modules.slice(0, at + 1))}` : name,
  );
}

function* checkRunName(config, stage) {
  const { CONFIG, RUN } = stage.variables;
  const option = config.get('DEFAULT').get('RUN_NAME');
  const found = expand(option?.value ?? 'shapepipe_run', stage);
  const chunk = 'SP_NGMIX_CHUNK' in stage.env ? `\${SP_NGMIX_CHUNK}u` : '';
  if (found !== basename(RUN) + chunk) {
    const name = stage.task === 'tile_find_exposures' ? 'the variable FIND_RUN' : "the task's variable RUN";
    const advice = found.endsWith(chunk) ? ` Set ${name} to output/${found.replace(chunk, '')}.` : '';
    yield `${option?.at ?? CONFIG}: RUN_NAME is ${found}, but the recipe expects ${basename(RUN)}${chunk}.${advice}`;
  }
  const dated = config.get('DEFAULT').get('RUN_DATETIME');
  if (!/^(false|no|off|0)$/i.test(dated?.value ?? ''))
    yield `${dated?.at ?? CONFIG}: RUN_DATETIME must be False, or ShapePipe adds the date to the run folder's name.`;
}

function* checkFloors(folders, { floors, variables }) {
  for (const [name, glob] of Object.entries(floors)) {
    if (folders.includes(name) || !(glob.includes('floor.name') || glob.includes(`/${name}/`))) continue;
    yield `${variables.CONFIG}: MODULE writes ${folders.join(', ')}, so the floor ${name} cannot be met. Set it to null.`;
  }
}

function* checkVariables({ value, at }, { env, script }) {
  for (const [, braced, fallback, bare] of value.matchAll(VARIABLE)) {
    const name = braced ?? bare;
    const isExported = script.some((line) => new RegExp(`\\b${name}=`).test(line));
    if (fallback === undefined && !(name in env) && !(name in process.env) && !isExported)
      yield `${at}: $${name} is not set. Add it to the task's env.`;
  }
}

function* checkFiles({ value, at }, stage) {
  const folder = stage.env.SP_CONFIG;
  for (const [, written] of value.matchAll(SIDE_FILE)) {
    const name = expand(written, stage);
    const path = join(folder, name);
    if (/[${]/.test(name)) continue;
    if (!fs.existsSync(path)) yield `${at}: ${path} does not exist.`;
    else if (name.endsWith('.mask')) {
      // Which of its files a mask config reads depends on its switches, so only their folders are required.
      const named = fs
        .readFileSync(path, 'utf8')
        .replace(/^\s*[#;].*/gm, '')
        .matchAll(SIDE_FILE);
      for (const inner of new Set([...named].map(([, file]) => dirname(join(folder, file)))))
        if (!fs.existsSync(inner)) yield `${name}: ${inner} does not exist.`;
    }
  }
}

function* checkStage(stage) {
  const config = readConfig(join(stage.env.SP_CONFIG, stage.variables.CONFIG));
  const listed = config.get('EXECUTION')?.get('MODULE') ?? config.get('DEFAULT').get('MODULE');
  const modules = expand(listed?.value ?? '', stage).match(/[^\s,]+/g) ?? [];
  const folders = runnerFolders(modules);
  yield* checkRunName(config, stage);
  yield* checkFloors(folders, stage);
  // ShapePipe never expands the section of a module that it does not run.
  const used = ['DEFAULT', 'EXECUTION', 'FILE', 'JOB', ...[...modules, ...folders].map((name) => name.toUpperCase())];
  for (const option of [...new Set(used)].flatMap((name) => [...(config.get(name)?.values() ?? [])])) {
    yield* checkVariables(option, stage);
    yield* checkFiles(option, stage);
  }
}

const lines = fs.readFileSync(process.argv[2], 'utf8').split('\n').filter(Boolean);
const stages = lines.map((line) => JSON.parse(line)).filter(({ variables }) => variables.CONFIG && variables.RUN);
for (const stage of stages.filter(({ env }) => env.SP_CONFIG)) {
  const path = join(stage.env.SP_CONFIG, stage.variables.CONFIG);
  const problems = fs.existsSync(path)
    ? checkStage(stage)
    : [`${path} does not exist. Set the task's variable CONFIG.`];
  for (const problem of new Set(problems)) {
    console.log(`${stage.task}: ${problem}`);
    process.exitCode = 1;
  }
}
