import { lstatSync, readlinkSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { dirname, resolve } from 'node:path';
import { getSystemErrorMap } from 'node:util';

/** A failed system call, as Node reports it. */
interface SystemError extends NodeJS.ErrnoException {
  readonly errno: number;
  readonly syscall: string;
  readonly dest?: string;
  readonly address?: string;
  readonly port?: number;
  readonly hostname?: string;
}

const ACTIONS: Readonly<Record<string, string>> = {
  mkdir: 'make the folder',
  mkdtemp: 'make the folder',
  scandir: 'list',
  opendir: 'list',
  rmdir: 'remove',
  rm: 'remove',
  unlink: 'remove',
  rename: 'move',
  copyfile: 'copy',
  link: 'link',
  symlink: 'link',
  open: 'open',
  read: 'read',
  write: 'write',
  spawn: 'start',
  connect: 'connect to',
  getaddrinfo: 'look up',
  listen: 'listen on',
};

const PERMISSIONS = 'Check the owner and permissions of it and of the folders above it';
const SPACE = 'Free some space, and try again';
const MOUNT = 'Check that its disk is mounted and answers, and try again';
const REMEDIES: Readonly<Record<string, string>> = {
  EACCES: PERMISSIONS,
  EPERM: PERMISSIONS,
  ENOENT: 'Check the path, and that its disk is mounted',
  EISDIR: 'A file is needed there: move the folder away, or use another path',
  ENOTDIR: 'A folder is needed there: move the file away, or use another path',
  EEXIST: 'Move it away, or use another path',
  ENOTEMPTY: 'Move it away, or use another path',
  ELOOP: 'Mend the links that lead to each other',
  ENAMETOOLONG: 'Use a shorter name',
  EROFS: 'Use a place that can be written to',
  EXDEV: 'Keep both paths on one filesystem',
  ENOSPC: SPACE,
  EDQUOT: SPACE,
  EFBIG: 'Raise "ulimit -f", and try again',
  EMFILE: 'Raise "ulimit -n", or run fewer tasks at once',
  EAGAIN: 'Raise "ulimit -u", or run fewer tasks at once',
  ENOMEM: 'Free some memory, or run fewer tasks at once',
  EIO: MOUNT,
  ESTALE: MOUNT,
};
/** libuv has no words for these. */
const CAUSES: Readonly<Record<string, string>> = {
  EDQUOT: 'the disk quota is used up',
  ESTALE: 'it was removed or replaced on the file server',
};

export function isSystemError(error: unknown): error is SystemError {
  const { errno, syscall } = (error ?? {}) as Partial<SystemError>;
  return typeof errno === 'number' && typeof syscall === 'string';
}

/** What could not be done and where, the cause in words, and the way on. It begins in lower case, to follow a colon. */
export function explainSystemError(error: SystemError): string {
  const [known, words] = getSystemErrorMap().get(error.errno) ?? [];
  const code =
    known ?? Object.entries(constants.errno).find(([, number]) => number === -error.errno)?.[0] ?? error.code;
  const { cause, remedy } = diagnose(error, code) ?? {
    cause: CAUSES[code ?? ''] ?? words ?? 'the system refused',
    remedy: REMEDIES[code ?? ''],
  };
  return `cannot ${actionOf(error)}: ${cause} (${code})${remedy ? `. ${remedy}.` : ''}`;
}

function actionOf({ syscall, path, dest, address, port, hostname }: SystemError): string {
  if (syscall === 'uv_cwd') return 'find the current folder';
  const call = syscall.replace(/ .*/, '');
  const place = path ?? hostname ?? (address && (port ? `${address}:${port}` : address));
  return `${ACTIONS[call] ?? 'use'} ${place ?? 'a file or connection'}${dest ? ` to ${dest}` : ''}`;
}

/** The system names the path that was asked for, and the obstacle is often a part above it. */
function diagnose({ syscall, path, dest }: SystemError, code = ''): { cause: string; remedy: string } | undefined {
  if (syscall === 'uv_cwd') return { cause: 'it has been removed', remedy: 'Change to a folder that exists' };
  if (syscall.startsWith('spawn') && code === 'ENOENT')
    return { cause: 'the program or its folder was not found', remedy: 'Install it, or put it on the PATH' };
  if (!path || !['ENOENT', 'ENOTDIR', 'EEXIST'].includes(code)) return undefined;
  const asked = resolve(dest ?? path);
  for (let part = asked; part !== '/'; part = dirname(part)) {
    const [entry, target] = [orNothing(() => lstatSync(part)), orNothing(() => statSync(part))];
    if (!entry) continue;
    if (!target) {
      const cause = `${part} is a link to ${orNothing(() => readlinkSync(part))}, which does not exist`;
      return { cause, remedy: 'Mount or make what it leads to, or remove the link' };
    }
    if (target.isDirectory() || (part === asked && syscall !== 'mkdir')) return undefined;
    return { cause: `${part} is a file, where a folder is needed`, remedy: 'Move it away, or use another path' };
  }
  return undefined;
}

export function orNothing<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}
