import { readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';

/** The files that a program and its children opened, by absolute path. */
export interface Accesses {
  readonly read: Set<string>;
  readonly written: Set<string>;
}

const CALLS =
  'open|openat|openat2|creat|truncate|execve|execveat|(rename|link|symlink|unlink)(at|at2)?|f?chdir|clone3?|v?fork';
/** With -xx every text is in hex, so no name can pass for punctuation. -y puts the path of a descriptor after it. */
const ARGUMENT = /<((?:\\x\w\w)*)>|"((?:\\x\w\w)*)"/g;
const SUCCESS = /^(\w+)\((.*)\) += (\d+)/;

/** What to start a program with. Each process gets a file, so no line is torn. `-s 0` keeps arguments, which may be secret, out. */
export function straceInto(folder: string): string[] {
  return [
    'strace',
    '-ff',
    '-qq',
    '-y',
    '-xx',
    '-s',
    '0',
    '-e',
    'signal=none',
    '-e',
    `trace=/^(${CALLS})$`,
    '-o',
    join(folder, 'trace'),
    '--',
  ];
}

/** Nothing if strace never started its program. */
export function readTraces(folder: string, cwd: string): Accesses | undefined {
  const traces = new Map(
    readdirSync(folder)
      .filter((name) => name.startsWith('trace.'))
      .map((name) => [name.slice('trace.'.length), callsIn(join(folder, name))]),
  );
  if (![...traces.values()].some((calls) => calls.length > 0)) return undefined;
  const children = new Set(
    [...traces.values()].flatMap((calls) => calls.flatMap((call) => (isFork(call) ? call.result : []))),
  );
  const accesses: Accesses = { read: new Set(), written: new Set() };
  // A child starts in the folder that its parent was in.
  const folders = new Map([...traces.keys()].filter((pid) => !children.has(pid)).map((pid) => [pid, cwd]));
  for (const [pid, first] of folders) {
    let here = first;
    for (const call of traces.get(pid) ?? []) {
      if (isFork(call)) folders.set(call.result, here);
      else here = note(call, here, accesses);
    }
  }
  return accesses;
}

interface Call {
  readonly name: string;
  readonly args: string;
  readonly result: string;
}

function callsIn(path: string): Call[] {
  return readFileSync(path, 'latin1')
    .split('\n')
    .flatMap((line) => {
      const [, name, args = '', result = ''] = SUCCESS.exec(line) ?? [];
      return name ? { name, args, result } : [];
    });
}

function isFork({ name }: Call): boolean {
  return /^(clone|v?fork)/.test(name);
}

/** Gives the process's folder after the call. */
function note({ name, args }: Call, cwd: string, { read, written }: Accesses): string {
  const paths: string[] = [];
  let base = cwd;
  for (const [, descriptor, text = ''] of args.matchAll(ARGUMENT)) {
    const decoded = Buffer.from((descriptor ?? text).replaceAll('\\x', ''), 'hex').toString();
    if (descriptor === undefined) paths.push(resolve(base, decoded));
    base = descriptor === undefined ? cwd : decoded;
  }
  const [first = base, second = first] = paths;
  if (name.endsWith('chdir')) return first;
  if (name.startsWith('execve')) read.add(first);
  else if (name.startsWith('open')) {
    if (/O_WRONLY|O_RDWR|O_CREAT|O_TRUNC/.test(args)) written.add(first);
    else if (!/O_DIRECTORY|O_PATH/.test(args)) read.add(first);
  } else {
    if (name.startsWith('link')) read.add(first);
    if (name.startsWith('rename')) written.add(first);
    written.add(second);
  }
  return cwd;
}
