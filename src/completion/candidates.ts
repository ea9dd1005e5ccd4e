import { readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { ifPresent } from '../common/files.ts';
import { History } from '../journal/history.ts';
import { Graph } from '../plan/graph.ts';
import { searchPathFrom } from '../recipe/files.ts';
import { loadRecipe } from '../recipe/load.ts';
import { requestOf } from '../recipe/request.ts';
import { listSamples } from '../recipe/samples.ts';
import type { Recipe } from '../recipe/types.ts';
import { targetNames } from '../remote/targets.ts';
import { type CampaignOptions, locate } from '../run/locate.ts';
import type { Candidate, TypedLine } from './shells.ts';

type Source = (line: TypedLine) => readonly string[] | Promise<readonly string[]>;

const variables: Source = (line) => [...recipeOf(line).variables.keys()].map((name) => `${name}=`);
const artifacts: Source = (line) => recipeOf(line).artifacts.map(({ name }) => `${name}=`);

/** By an option's flags, or by a command's name and its argument's. */
const SOURCES: readonly (readonly [RegExp, Source])[] = [
  [/<recipe>| files$/, recipeFiles],
  [/--set /, variables],
  [/--artifact /, artifacts],
  [/<selector>|<task>| selectors?$/, selectors],
  [/--target /, targetNames],
  [/^sample name$/, () => listSamples().map(({ name }) => name)],
];

/** Nothing leaves it to the shell, which then offers file names. */
export async function candidatesFor(line: TypedLine): Promise<Candidate[]> {
  // A file's name must not be able to end the user's quote, or to pass for two answers.
  const unfit = line.isQuoteOpen ? /[\p{Cc}'"$`\\!]/u : /\p{Cc}/u;
  return (await allFor(line)).filter(({ word }) => word.startsWith(line.typed) && !unfit.test(word));
}

async function allFor(line: TypedLine): Promise<Candidate[]> {
  const { command, option, operands, typed } = line;
  const help = command.createHelp();
  if (!option && typed.startsWith('-')) {
    return help.visibleOptions(command).flatMap(({ long, description }) => (long ? { word: long, description } : []));
  }
  if (!option && command.commands.length > 0) {
    return help.visibleCommands(command).map((child) => ({ word: child.name(), description: child.description() }));
  }
  const argument = command.registeredArguments.find(({ variadic }, at) => variadic || at === operands.length);
  const slot = option?.flags ?? `${command.name()} ${argument?.name()}`;
  const words = (option ?? argument)?.argChoices ?? (await SOURCES.find(([where]) => where.test(slot))?.[1](line));
  return [...new Set(words)].map((word) => ({ word }));
}

function recipeFiles({ typed }: TypedLine): string[] {
  const folder = typed.slice(0, typed.lastIndexOf('/') + 1);
  return searchPathFrom(process.cwd())
    .map((root) => resolve(root, folder))
    .flatMap((path) => ifPresent(path, () => readdirSync(path, { withFileTypes: true })) ?? [])
    .filter((entry) => !entry.name.startsWith('.') && (entry.isDirectory() || /\.ya?ml$/i.test(entry.name)))
    .map((entry) => `${folder}${entry.name}${entry.isDirectory() ? '/' : ''}`);
}

function optionsOf({ command, values, operands }: TypedLine): CampaignOptions {
  const takesFiles = command.registeredArguments[0]?.name() === 'files';
  const file = [...(takesFiles ? operands : []), ...(values.get('file') ?? [])];
  return {
    file: file.length > 0 ? file : undefined,
    set: values.get('set')?.slice(),
    stateDir: values.get('stateDir')?.at(-1),
    workspaceDir: values.get('workspaceDir')?.at(-1),
  };
}

function recipeOf(line: TypedLine): Recipe {
  return loadRecipe(requestOf(optionsOf(line)));
}

/** Tasks and kinds of unit, then the ids that the journal knows. */
async function selectors(line: TypedLine): Promise<string[]> {
  const options = optionsOf(line);
  const [, name, opening] = /^([^=[]+)([=[])/.exec(line.typed) ?? [];
  if (name === undefined && options.file) {
    const { tasks, kinds } = recipeOf(line);
    return openingsOf(tasks, kinds);
  }
  const { state } = new History((await locate(options)).stateDir);
  if (!state.outline) return [];
  if (name === undefined) return openingsOf(state.outline.tasks, state.outline.kinds);
  const graph = new Graph(state.outline, state);
  const kind = opening === '=' ? graph.kindNamed(name) : graph.stageNamed(name)?.of;
  const ids = kind?.parent ? graph.active(kind).flatMap((unit) => kind.units.ids[unit] ?? []) : [];
  return ids.map((id) => (opening === '=' ? `${name}=${id}` : `${name}[${id}]`));
}

function openingsOf(tasks: readonly { name: string }[], kinds: readonly { name: string }[]): string[] {
  return [...tasks.map(({ name }) => name), ...kinds.map(({ name }) => `${name}=`)];
}
