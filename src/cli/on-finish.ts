import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ExitCode, messageOf } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { signal as sendSignal } from '../common/processes.ts';
import { formatPosition } from '../recipe/diagnostics.ts';
import type { DriverLines } from '../recipe/types.ts';
import type { Hook, LiveRun } from '../run/hooks.ts';
import { BASH, environmentOf } from '../run/preflight.ts';
import { saveReport } from '../views/report/saved.ts';

const OUTCOMES: Partial<Record<ExitCode, string>> = {
  [ExitCode.done]: 'done',
  [ExitCode.taskFailed]: 'failed',
  [ExitCode.interrupted]: 'stopped',
  [ExitCode.terminated]: 'stopped',
};

/** `workflow.on_finish`. It also follows a run with nothing to do, so that running again makes up for one that was killed. */
export function onFinishHook(run: LiveRun, script: DriverLines): Hook {
  return {
    async finished(signal, _, exitCode) {
      if (signal.aborted) return false;
      const problem = await runScript(run, script, exitCode, signal).catch(messageOf);
      const places = script.lines.slice(0, 1).map(({ at }) => formatPosition(at));
      if (problem)
        remark(`${places}: on_finish failed (${problem}). Finished work is kept, and the next run tries it again.`);
      return !problem;
    },
  };
}

/** Gives what went wrong, if anything did. */
async function runScript(
  { id, workflow: { recipe, resolver, history } }: LiveRun,
  script: DriverLines,
  exitCode: ExitCode,
  signal: AbortSignal,
): Promise<string | undefined> {
  const text = script.lines.map((line) => line.render(resolver.scopes.of())).join('\n');
  const env = {
    ...process.env,
    ...environmentOf(recipe, script, resolver.scopes),
    SPFLOW_OUTCOME: OUTCOMES[exitCode] ?? 'unfinished',
    SPFLOW_EXIT_CODE: String(exitCode),
    SPFLOW_REPORT_FILE: saveReport(history),
    SPFLOW_STATE_DIR: history.stateDir,
    SPFLOW_FINISHED_RUN: id,
  };
  // All that it prints goes to stderr, since the run's stdout may be JSON.
  const child = spawn('bash', [...BASH, 'on_finish'], {
    cwd: recipe.workspaceDir,
    env,
    stdio: ['pipe', 2, 2],
    detached: true,
  });
  signal.addEventListener('abort', () => child.pid && sendSignal(-child.pid, 'SIGTERM'));
  child.stdin?.on('error', () => {}).end(text);
  const [code, killer] = await once(child, 'exit');
  if (code === 0) return undefined;
  return code === null ? `killed by ${killer}` : `exit code ${code}`;
}
