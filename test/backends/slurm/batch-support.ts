import { execFileSync, spawnSync } from 'node:child_process';
import { until } from '../../support/workspace.ts';

/** What Slurm says of a job once it has ended. A job that outlives the test is cancelled. */
export async function ended(t, id) {
  t.after(() => spawnSync('scancel', [id]));
  const format = '--Format=State:|,exit_code:|,Name:200';
  const row = await until(async () => {
    await new Promise((resolve) => setTimeout(resolve, 200));
    const text = execFileSync('squeue', ['--noheader', '--states=all', `--jobs=${id}`, format], { encoding: 'utf8' });
    return !/^(PENDING|CONFIGURING|RUNNING|COMPLETING)/.test(text) && text.trim();
  }, `the end of job ${id}`);
  const [state, status, name] = row.split('|');
  return { state, code: Number(status) >> 8, name };
}

/** Includes the jobs that have ended. */
export function jobIdsNamed(name) {
  const args = ['--noheader', '--states=all', `--name=${name}`, '--format=%i'];
  return execFileSync('squeue', args, { encoding: 'utf8' }).split('\n').filter(Boolean);
}
