import { execa } from 'execa';
import { messageOf } from '../common/errors.ts';
import { type Observation, ok, problem, unknown, warning } from '../common/observations.ts';
import { counted } from '../common/words.ts';
import type { Check } from '../doctor/types.ts';
import { framed, Halted, hookLines, NODE_LINES, runScript } from './client/ssh.ts';
import { GrantLog } from './grants/log.ts';
import { policyFiles } from './paths.ts';
import { policyShape } from './policy.ts';
import { readSettings } from './settings-file.ts';
import { KINDS, loadTarget, type Target, targetNames } from './targets.ts';

/** Every target's file is read, but only the one named is contacted. */
export function remoteChecks(contacted: string | undefined): Record<string, Check> {
  return { targets: () => checkTargets(contacted), policy: checkPolicies, grants: checkGrants };
}

async function* checkTargets(contacted: string | undefined): AsyncIterable<Observation> {
  const names = contacted ? [contacted] : targetNames();
  for (const [program, flag] of names.length > 0 ? Object.entries({ ssh: '-V', rsync: '--version' }) : []) {
    const { failed } = await execa(program, [flag], { reject: false });
    if (failed) yield problem(`${program} does not run here.`, 'Install it: every target needs it.');
  }
  for (const name of names) {
    let target: Target;
    try {
      target = loadTarget(name);
    } catch (error) {
      yield problem(messageOf(error), 'Mend the file; docs/remote.md lists its keys.');
      continue;
    }
    yield ok(
      `${name} is a ${target.kind} target at ${target.host}:${target.dir}.${contacted ? '' : ' --target also contacts it.'}`,
    );
    if (contacted) yield await contact(target);
  }
}

async function contact(target: Target): Promise<Observation> {
  const programs = ['rsync', ...KINDS[target.kind].programs].filter(
    (program) => program !== 'rsync' || target.transferHost === target.host,
  );
  const lacking = programs.map((program) => `command -v ${program} >/dev/null || echo ${program}`);
  try {
    const { stdout } = await runScript(target, [...hookLines(target), ...NODE_LINES, ...framed(lacking)], 60);
    if (stdout.trim() === '') return ok(`${target.name} answers, its hook works, and it has the programs needed.`);
    return problem(
      `${target.name} lacks ${stdout.trim().split('\n').join(', ')}.`,
      'Install them, or put them on the PATH in the hook.',
    );
  } catch (error) {
    if (error instanceof Halted) return problem(error.message, `Mend the hook in ${target.files.at(-1)}.`);
    return unknown(messageOf(error), `"ssh ${target.host} true" must work without a question.`);
  }
}

async function* checkPolicies(): AsyncIterable<Observation> {
  for (const file of policyFiles()) {
    try {
      readSettings(file, policyShape);
      yield ok(`${file} binds runs that start here.`);
    } catch (error) {
      yield problem(messageOf(error), 'Mend it: until then nothing is sent to Slurm.');
    }
  }
}

async function* checkGrants(): AsyncIterable<Observation> {
  let ledger: GrantLog;
  try {
    ledger = new GrantLog();
  } catch (error) {
    yield problem(messageOf(error), 'Ask the user: the damaged line may have been a deny.');
    return;
  }
  const active = ledger.rules.filter((rule) => ledger.stateOf(rule) === 'active');
  if (ledger.rules.length > 0) yield ok(`The ledger is whole, with ${counted(active.length, 'active record')}.`);
  const known = targetNames();
  for (const { id, targets = [] } of active) {
    for (const target of targets.filter((name) => !known.includes(name)))
      yield warning(
        `${id} names the unknown target "${target}", so it never matches there.`,
        'Revoke it, and record it anew.',
      );
  }
  for (const { name, target } of ledger.launches.filter(({ nonce }) => !ledger.outcomes.has(nonce)))
    yield warning(`Whether "${name}" started on ${target} is unknown.`, `spflow status --target ${target}`);
}
