// Every call of spflow that the manual or a --help shows is parsed, and run as far as one machine allows.
import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { repository, workspace } from '../support/workspace.ts';
import { commandsIn, examplesOf, parse, visibleCommands } from './command-lines.ts';
import { blocksOf, filesOf, pages, proseOf } from './pages.ts';

const DEMO = ['run', '-f', 'base.yaml', '-f', 'demo.yaml'];
const TAKE_FILES = ['run', 'validate', 'compose', 'visualize', 'batch'];
const NEED_A_TARGET = ['sync', 'pull', 'avail', 'watch'];
/** What a sentence may leave out when it names a command. */
const INCOMPLETE = /missingArgument|optionMissingArgument|missingMandatoryOptionValue|commander\.help$/;
const LISTS = { 'tiles.txt': '210.290\n', 'list.txt': 'cat\n' };
const PLACEHOLDER = /^\[?[A-Z]+(\.\.\.)?\]?$|\.\.\.|^\$[A-Z]/;

const examples = [
  ...visibleCommands().flatMap((command) =>
    commandsIn(examplesOf(command)).map((args) => ({ place: `${command.name()} --help`, args })),
  ),
  ...pages.flatMap((page) => [
    ...blocksOf(page)
      .filter(({ language }) => ['sh', 'console', 'text'].includes(language))
      .flatMap(({ place, language, text }) =>
        // Sessions are run by a test of their own, and what they print is no command.
        language === 'sh'
          ? commandsIn(text).map((args) => ({ page, place, args }))
          : commandsIn(text.replace(/^(?!\$ ).*/gm, '')).map((args) => ({ page, place, args, isShown: true })),
      ),
    ...[...proseOf(page).matchAll(/`(spflow [^`]+)`/g)].flatMap(([, line]) =>
      commandsIn(line.replace('\n', ' ')).map((args) => ({ page, place: page, args, isMention: true })),
    ),
  ]),
];

test('every command has examples in its --help', () => {
  for (const command of visibleCommands()) {
    const own = commandsIn(examplesOf(command)).filter((args) => !command.parent || args.includes(command.name()));
    assert.ok(own.length > 0, command.name());
  }
});

test('every example is a command line that spflow takes', () => {
  const refused = examples.flatMap(({ place, args, isMention }) => {
    try {
      parse(args);
      return [];
    } catch (error) {
      return isMention && INCOMPLETE.test(error.code) ? [] : `${place}: spflow ${args.join(' ')}: ${error.message}`;
    }
  });
  assert.deepEqual(refused, []);
});

/** How to run an example here: in the finished demo, or beside the page's own files. Nothing if it cannot be run. */
function trialOf({ page, args, isShown }) {
  if (isShown || args.some((word) => PLACEHOLDER.test(word))) return undefined;
  let parsed: ReturnType<typeof parse>;
  try {
    parsed = parse(args);
  } catch {
    return undefined;
  }
  const { name, operands, options } = parsed;
  if (options.target || options.ssh || NEED_A_TARGET.includes(name) || options.bulkSubmit) return undefined;

  const saved = page ? filesOf(page) : {};
  const named = [
    ...(TAKE_FILES.includes(name) ? operands : []),
    ...(options.file ?? []),
    options.bulkInput ?? [],
  ].flat();
  const files = named.length === 0 && TAKE_FILES.includes(name) ? ['sflow.yaml'] : named;
  const isAtHand = (file) =>
    file in saved || ['recipes', 'fragments'].some((folder) => existsSync(join(repository, folder, file)));
  if (!files.every(isAtHand)) return undefined;

  const here = args.filter((word) => !['--submit', '--detach'].includes(word));
  if (files.length === 0 || files.join() === 'base.yaml,demo.yaml') return { args: here, isInDemo: true };
  // Without the reader's own list of units nothing can be planned, but the recipe can be loaded with the settings.
  const { set = [], artifact = [] } = options;
  if (set.some((setting) => /\.(csv|tsv|txt)$/.test(setting) && !(setting.split('=')[1] in LISTS))) {
    const settings = [...set.map((one) => `--set=${one}`), ...artifact.map((one) => `--artifact=${one}`)];
    return { args: ['compose', ...files, ...settings], saved };
  }
  return { args: name === 'run' && !options.dryRun ? [...here, '--dry-run'] : here, saved };
}

test('every example that needs no other machine works, or its dry-run does', async (t) => {
  const trials = examples.flatMap((example) => ({ ...example, trial: trialOf(example) })).filter(({ trial }) => trial);
  const distinct = [...new Map(trials.map((one) => [JSON.stringify(one.trial), one])).values()];
  const failures = [];
  async function attempt(place, { place: where, trial: { args } }) {
    const { code, output } = await place.spflow(...args);
    // doctor's findings depend on the machine.
    if (args[0] === 'doctor' ? code === 2 : code !== 0) failures.push(`${where}: spflow ${args.join(' ')}\n${output}`);
  }
  async function inDemo() {
    const demo = workspace(t);
    await demo.ok(...DEMO);
    // A deny would refuse the runs that follow it.
    const last = ({ args }) => Number(args[0] === 'grant');
    for (const one of distinct.filter(({ trial }) => trial.isInDemo).sort((a, b) => last(a) - last(b)))
      await attempt(demo, one);
  }
  async function apart() {
    for (const one of distinct.filter(({ trial }) => !trial.isInDemo))
      await attempt(workspace(t, { ...LISTS, ...one.trial.saved }), one);
  }
  await Promise.all([inDemo(), apart()]);
  assert.deepEqual(failures, []);
  t.diagnostic(`${examples.length} examples, of which ${trials.length} were run here`);
  assert.ok(trials.length > examples.length / 3);
});
