import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { closeSync, mkdirSync, openSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { confirm } from '../common/confirm.ts';
import { ExitCode, UserError } from '../common/errors.ts';
import { launcher } from '../common/package-root.ts';
import { remark } from '../common/print.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import type { Folders } from './folders.ts';
import type { RunOptions } from './options.ts';
import type { Question } from './questions.ts';

/** It goes through a pipe, so that no setting is on the driver's command line. */
export interface DetachedRun {
  readonly request: RecipeRequest;
  readonly options: RunOptions;
  readonly folders: Folders;
  /** For the closing report's advice. */
  readonly argv: readonly string[];
}

export type DriverMessage = { readonly questions: readonly Question[] } | 'started';

interface Detached {
  readonly pid: number;
  readonly stateDir: string;
  readonly log: string;
}

/**
 * Starts a run in a session of its own, and returns once it holds the lease and has recorded its plan. Until then its
 * questions are asked here, its refusal is thrown here, and it ends if this process does.
 */
export async function startDetached(request: RecipeRequest, options: RunOptions, folders: Folders): Promise<Detached> {
  const { runDir, stateDir } = folders;
  const stamp = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '');
  const log = join(runDir, `driver-${stamp}-${randomBytes(2).toString('hex')}.log`);
  mkdirSync(runDir, { recursive: true });
  const output = openSync(log, 'ax');
  const child = spawn(process.execPath, [...process.execArgv, launcher(), 'detached', stateDir], {
    detached: true,
    stdio: ['ignore', output, output, 'ipc'],
  });
  closeSync(output);
  const quietly = { ...options, json: undefined, query: undefined };
  child.send({ request, options: quietly, folders, argv: process.argv.slice(2) } satisfies DetachedRun);

  let shown = 0;
  const news = (): string => {
    const text = readFileSync(log, 'utf8').slice(shown);
    shown += text.length;
    return text.trimEnd();
  };
  const relay = (): void => remark(...[news()].filter(Boolean));
  try {
    await new Promise<void>((resolve, reject) => {
      child.on('message', (message: DriverMessage) => {
        relay();
        if (message === 'started') resolve();
        else confirm(message.questions).then(() => child.send('yes'), reject);
      });
      child.on('error', reject).on('close', (code, signal) => {
        reject(new UserError(news() || `The driver was ended by ${signal}.`, (code || ExitCode.unknown) as ExitCode));
      });
    });
  } catch (error) {
    child.removeAllListeners('close');
    if (child.connected) child.disconnect();
    rmSync(log, { force: true });
    throw error;
  }
  child.removeAllListeners('close').unref();
  child.send('go', () => child.connected && child.disconnect());
  return { pid: child.pid!, stateDir, log };
}
