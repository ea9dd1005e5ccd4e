import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { despiteShortage } from '../common/shortage.ts';

interface Guardian {
  dismiss(): void;
}

/** Runs `script` if this process ends, however it ends, without having dismissed it. */
export function guard(script: string): Promise<Guardian> {
  return despiteShortage(async () => {
    const child = spawn('bash', ['--norc', '-c', `read -r _ && exit\n${script}`, 'spflow-guardian'], {
      cwd: '/',
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    await once(child, 'spawn');
    child.unref();
    child.stdin.on('error', () => {});
    return { dismiss: () => void child.stdin.end('\n') };
  });
}
