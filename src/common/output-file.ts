import { closeSync, fchmodSync, fstatSync, mkdirSync, openSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { messageOf, UserError } from './errors.ts';
import { ifPresent } from './files.ts';

interface OutputOptions {
  /** The files that it was made from, none of which it may replace. */
  readonly sources?: readonly string[];
  /** Only its owner may read it. */
  readonly secret?: boolean;
  readonly executable?: boolean;
}

export function writeOutput(path: string, content: string | Uint8Array, writing: OutputOptions = {}): void {
  const existing = ifPresent(path, () => realpathSync(path));
  if (existing && writing.sources?.some((source) => ifPresent(source, () => realpathSync(source)) === existing)) {
    throw new UserError(`${path} is one of the recipe's own files. Write to another.`);
  }
  const mode = (writing.executable ? 0o777 : 0o666) & (writing.secret ? 0o700 : 0o777);
  try {
    mkdirSync(dirname(path), { recursive: true });
    const file = openSync(path, 'w', mode);
    if (writing.secret && fstatSync(file).isFile()) fchmodSync(file, mode);
    writeFileSync(file, content);
    closeSync(file);
  } catch (error) {
    throw new UserError(`Cannot write ${path}: ${messageOf(error)}`);
  }
}
