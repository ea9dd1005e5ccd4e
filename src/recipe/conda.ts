import { hash } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parseDocument } from 'yaml';
import { UserError } from '../common/errors.ts';
import { expandHome, ifPresent } from '../common/files.ts';
import { decodeText } from '../common/text-file.ts';
import type { Position } from './diagnostics.ts';
import type { Reader } from './reader.ts';
import type { Scalar } from './tree.ts';

const MOST_BYTES = 4 * 2 ** 20;
const REQUIREMENTS = /^(?:-[rc]|--requirement[= ]|--constraint[= ])\s*(?!\S+:\/\/)(\S.*)$/;
const LOCAL_PACKAGE =
  /^(-e\s*|--editable[= ]\s*)?(?:[\w.-]+\s*@\s*(?=file:))?(?:file:(?:\/\/)?|(?=[./])|(?=\S+\.whl$)(?!\S+:\/\/))([^[]+)/;

/** What a `conda` file asks for. Its name, comments and layout are left out, so that campaigns can share one build. */
export interface CondaFile {
  readonly path: string;
  /** An environment.yml, or else a list of packages as `conda list --explicit` prints one. */
  readonly isYaml: boolean;
  /** One line for each channel, package and variable. It enters identity. */
  readonly contents: string;
  /** Folders that it uses where they are, so that a copy of the file elsewhere means another environment. */
  readonly folders: readonly string[];
  readonly variables: Readonly<Record<string, string>>;
}

export interface Conda extends CondaFile {
  readonly at: Position;
}

/** The nearest layer that has the key decides, and an empty value there means none. */
export function readConda(
  layers: readonly { readonly conda?: Scalar }[],
  workspaceDir: string,
  read: Reader,
): Conda | undefined {
  const scalar = layers.findLast(({ conda }) => conda)?.conda;
  const name = read.word(scalar);
  if (!scalar || !name) return undefined;
  try {
    return { ...readCondaFile(resolve(workspaceDir, expandHome(name))), at: scalar.at };
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return read.problems.error(error.message, scalar.at);
  }
}

export function readCondaFile(path: string): CondaFile {
  const isYaml = /\.ya?ml$/.test(path);
  if (!isYaml && !path.endsWith('.txt')) {
    throw new UserError(
      `"conda" takes a file that ends in .yml, .yaml or .txt, and this is ${path}. For an environment that exists already, activate it in "setup".`,
    );
  }
  if (!isYaml) {
    const packages = linesOf(path);
    if (packages.every((line) => line === '@EXPLICIT')) throw new UserError(`${path} lists no packages.`);
    return { path, isYaml, contents: packages.map(withoutAddress).join('\n'), folders: [], variables: {} };
  }
  const { channels, packages, pip, variables } = environmentIn(path);
  const folders = channels.filter((channel) => channel.startsWith('.')).map((one) => resolve(dirname(path), one));
  const lines = [
    ...channels.map((channel) => `channel ${channel}`),
    ...packages.toSorted(),
    ...pipLines(pip, dirname(path), { home: dirname(path), folders, seen: new Set() }).map((line) => `pip ${line}`),
    ...Object.entries(variables).map(([name, value]) => `variable ${name} ${digestOf(value)}`),
  ];
  return { path, isYaml, contents: lines.map(withoutAddress).join('\n'), folders, variables };
}

function environmentIn(path: string): Pick<CondaFile, 'variables'> & Record<'channels' | 'packages' | 'pip', string[]> {
  const document = parseDocument(textOf(path), { schema: 'failsafe' });
  const [error] = document.errors;
  if (error) throw new UserError(`${path} is not valid YAML: ${error.message.replace(/:?\n.*/s, '')}.`);
  const { channels, dependencies, variables } = Object(document.toJS());
  if (!Array.isArray(dependencies) || dependencies.length === 0)
    throw new UserError(`${path} needs a list of packages under "dependencies".`);
  const texts = (what: string, items: unknown): string[] => {
    if (Array.isArray(items) && items.every((item) => typeof item === 'string')) return items.map((one) => one.trim());
    throw new UserError(`In ${path}, "${what}" must be a list of names.`);
  };
  const isPip = (item: unknown): boolean => Object.keys(Object(item)).join() === 'pip';
  const settings = Object.entries(Object(variables || {}));
  if (settings.some(([name, value]) => !/^[A-Za-z_]\w*$/.test(name) || typeof value !== 'string'))
    throw new UserError(`In ${path}, "variables" must give each name of an environment variable one value.`);
  return {
    channels: texts('channels', channels || []),
    packages: texts(
      'dependencies',
      dependencies.filter((item) => !isPip(item)),
    ),
    pip: dependencies.filter(isPip).flatMap((item) => texts('pip', item.pip || [])),
    variables: Object.fromEntries(settings) as Record<string, string>,
  };
}

interface PipWalk {
  /** pip runs here, and finds local packages from here. It finds a requirements file from the file that names it. */
  readonly home: string;
  readonly folders: string[];
  readonly seen: Set<string>;
}

/** With what its requirement files and local packages hold, since an edit to one of those needs a new build too. */
function pipLines(items: readonly string[], dir: string, walk: PipWalk): string[] {
  return items.flatMap((item) => {
    const list = REQUIREMENTS.exec(item)?.[1]?.replace(/^file:/, '');
    if (list) {
      const path = resolve(dir, list);
      if (walk.seen.has(path)) return [];
      walk.seen.add(path);
      return [item, ...pipLines(linesOf(path), dirname(path), walk)];
    }
    const [, editable, name] = LOCAL_PACKAGE.exec(item) ?? [];
    if (!name) return item;
    const path = resolve(walk.home, name.trim());
    const stats = ifPresent(path, () => statSync(path));
    if (!stats) throw new UserError(`The conda file has pip install ${path}, which does not exist.`);
    if (stats.isFile()) return `${item} ${digestOf(readFileSync(path))}`;
    if (!editable) {
      throw new UserError(
        `The conda file has pip copy the folder ${path}, whose later edits would go unseen. Write "-e ${name}", and list the folder under "inputs".`,
      );
    }
    walk.folders.push(path);
    return item;
  });
}

function linesOf(path: string): string[] {
  return textOf(path)
    .split('\n')
    .map((line) => line.replace(/(^|\s)#.*/s, '').trim())
    .filter(Boolean);
}

function textOf(path: string): string {
  const stats = ifPresent(path, () => statSync(path));
  if (!stats?.isFile()) throw new UserError(`The conda file ${path} ${stats ? 'is not a file' : 'does not exist'}.`);
  if (stats.size > MOST_BYTES) throw new UserError(`${path} is over the 4 MB that a conda file may have.`);
  return decodeText(ifPresent(path, () => readFileSync(path)) ?? Buffer.alloc(0), path);
}

/** An address may hold a token, and the journal keeps these lines. */
function withoutAddress(line: string): string {
  return line.replace(/\S+:\/\/\S+/g, (address) => `(address ${digestOf(address)})`);
}

function digestOf(content: string | Buffer): string {
  return hash('sha256', content).slice(0, 16);
}
