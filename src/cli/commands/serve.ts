import type { ExitCode } from '../../common/errors.ts';
import { serve } from '../../remote/server/serve.ts';

const COMMANDS = {
  status: () => import('./status.ts'),
  report: () => import('./report.ts'),
  logs: () => import('./logs.ts'),
  why: () => import('./why.ts'),
  cancel: () => import('./cancel.ts'),
};

export function main(): Promise<void> {
  return serve(async (command, args) => {
    const loaded = await COMMANDS[command]();
    return (loaded.main as (...all: unknown[]) => Promise<ExitCode>)(...args);
  });
}
