import { createHash } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, parse } from 'node:path';
import { dependencies, version } from '../../package.json';
import { UserError } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import { launcherStem, packageRoot } from '../common/package-root.ts';

/** This very spflow, as it is put on a target. */
interface Installation {
  /** Its version and a digest of its files. Each has a folder of its own, so an upgrade never reaches a live run. */
  readonly id: string;
  /** The launcher's place, without `.cjs`. */
  readonly stem: string;
  /** Each file's place in the package, and where it is here. */
  readonly files: ReadonlyMap<string, string>;
}

let known: Installation | undefined;

export function installation(): Installation {
  known ??= readInstallation();
  return known;
}

function readInstallation(): Installation {
  const { dir, base: stem } = parse(launcherStem());
  const built = readdirSync(dir).filter((name) => name.startsWith(`${stem}.`));
  const files = new Map([
    ...built.sort().map((name) => [`dist/${name}`, join(dir, name)] as const),
    ...['package.json', 'recipes', 'fragments'].flatMap((name) => filesOf(name, join(packageRoot, name))),
    ...Object.keys(dependencies).flatMap((name) => filesOf(`node_modules/${name}`, folderOfPackage(name))),
  ]);
  const digest = createHash('sha256');
  for (const [place, path] of files) digest.update(`${place}\0`).update(readFileSync(path));
  return { id: `${version}-${digest.digest('hex').slice(0, 12)}`, stem: `dist/${stem}`, files };
}

function filesOf(place: string, path: string): (readonly [string, string])[] {
  if (!statSync(path).isDirectory()) return [[place, path]];
  // A hidden file may be one that an interrupted rsync left.
  const names = readdirSync(path).filter((name) => !name.startsWith('.'));
  return names.sort().flatMap((name) => filesOf(`${place}/${name}`, join(path, name)));
}

function folderOfPackage(name: string): string {
  const folders = createRequire(join(packageRoot, 'package.json')).resolve.paths(name) ?? [];
  const folder = folders.map((parent) => join(parent, name)).find(hasEntry);
  if (!folder) throw new UserError(`This spflow lacks its dependency ${name}. Install spflow again.`);
  return folder;
}
