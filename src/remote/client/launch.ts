import { confirm } from '../../common/confirm.ts';
import { ExitCode, messageOf, UserError } from '../../common/errors.ts';
import { print, printJson, printResult, remark } from '../../common/print.ts';
import { looksSecret } from '../../common/secrets.ts';
import { commandLine } from '../../common/shell.ts';
import { requestOf } from '../../recipe/request.ts';
import { bringsSecret } from '../../recipe/secret-variables.ts';
import { type RunOptions, runRequestOf } from '../../run/options.ts';
import { changedParts, checkExpected } from '../../run/plan-hash.ts';
import { asksToMove } from '../../run/questions.ts';
import { type Operation, obtainUse, refuseIfDenied } from '../grants/authorise.ts';
import { GrantLog, type GrantUse, type LaunchResult } from '../grants/log.ts';
import { filesThere, fragmentsOf, type Launched, type RemotePlan, type RemoteRun } from '../protocol.ts';
import { loadTarget, type Target } from '../targets.ts';
import { reconcile, recordOutcomes, unconfirmedOn } from './reconcile.ts';
import { callThere, Halted } from './ssh.ts';
import { sync } from './sync.ts';

const SECONDS = 600;
const MAY_NOT_HAVE_STARTED = ['unsent', 'unknown', 'starting'];

export async function launchThere(
  targetName: string,
  files: string[],
  { target: _, ...given }: RunOptions,
): Promise<ExitCode> {
  await launchOn(loadTarget(targetName), files, given);
  return ExitCode.done;
}

/** Nothing for a dry-run. `only` names the files to send, in place of the whole folder. */
export async function launchOn(
  target: Target,
  files: string[],
  given: RunOptions,
  only?: readonly string[],
): Promise<{ name: string; nonce: string; stateDir: string } | undefined> {
  const options = { ...given, file: filesThere([...files, ...(given.file ?? [])]) };
  const { dryRun, expect } = options;
  if (!dryRun) await refuseBeforeSync(target, options);
  await sync(target, { only });
  const unconfirmed = unconfirmedOn(target);
  const plan = await planThere(target, options);
  const earlier = plan.launches.findLast(
    ({ nonce, name, state }) =>
      unconfirmed.includes(nonce) && name === plan.name && !MAY_NOT_HAVE_STARTED.includes(state),
  );
  if (earlier) {
    const news = `The earlier launch of "${plan.name}", whose answer was lost, did start. Its state is ${earlier.state}: ${earlier.note}.`;
    if (!dryRun)
      throw new UserError(`${news}\nNo other was started. To run it again, repeat the command.`, ExitCode.conflict);
    remark(news);
  }
  if (expect && dryRun) checkExpected(expect, plan.hash);
  if (dryRun && Array.isArray(plan.shown)) print(plan.shown.join('\n'));
  else if (dryRun) await printJson(plan.shown, options.query);
  if (dryRun) return undefined;

  const operation = operationOf('launch', target, plan, options);
  await refuseIfDenied(operation);
  if (expect) checkExpected(expect, plan.hash);
  remark((plan.shown as string[]).join('\n'), '');
  if (plan.questions.length > 0 && !options.yes) await confirm(plan.questions);
  await refreshOthers(target);
  const advice = `Show the user the plan, and record a yes with: spflow grant approve ${plan.hash} --quote 'THEIR WORDS'`;
  const use = await obtainUse(operation, `Launch "${plan.name}" on ${target.name}?`, advice).catch((error: unknown) => {
    if (error instanceof UserError && error.exitCode === ExitCode.needsUser && !process.stdin.isTTY)
      refuseIfStale(plan);
    throw error;
  });
  const { stateDir, job = null, pid = null, gpus = [] } = await send(target, plan, options, use);

  const command = (verb: string): string => commandLine(['spflow', verb, '--target', target.name, '--name', plan.name]);
  const data = { target: target.name, name: plan.name, nonce: use.nonce, hash: plan.hash, authorised_by: use.by };
  await printResult(options, { ...data, job, pid, gpus, state_dir: stateDir }, () => [
    `Launched "${plan.name}" on ${target.name}${job ? `, as shepherd job ${job}` : pid ? `, as pid ${pid}` : ''}${gpus.length > 0 ? `, on GPUs ${gpus}` : ''}.`,
    `Its state:  ${command('status')}`,
    `Stop it:    ${command('cancel')}`,
  ]);
  return { name: plan.name, nonce: use.nonce, stateDir };
}

/** A recipe that loads only on the target goes by `*` here, and is judged by its name once it is planned. */
async function refuseBeforeSync(target: Target, options: RunOptions): Promise<void> {
  if (!new GrantLog().rules.some(({ t }) => t === 'deny')) return;
  let workflow = options.name ?? '*';
  try {
    const { loadRecipe } = await import('../../recipe/load.ts');
    const request = await runRequestOf([], options);
    const fragments = target.fragments.flatMap(({ path }) => path ?? []);
    workflow = loadRecipe({ ...request, files: [...request.files, ...fragments] }).name;
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
  }
  await refuseIfDenied({ action: 'launch', target: target.name, name: options.name ?? workflow, workflow });
}

function remoteRunOf<O extends RunOptions>(target: Target, options: O): RemoteRun & { options: O } {
  const { name, kind, host, dir, hook, shepherdArgs } = target;
  return { target: { name, kind, host, dir, hook, shepherdArgs }, fragments: fragmentsOf(target), options };
}

export async function planThere(target: Target, options: RunOptions): Promise<RemotePlan> {
  const request = { op: 'plan', run: remoteRunOf(target, options), unconfirmed: unconfirmedOn(target) } as const;
  const { value: plan } = await callThere(target, request, { seconds: SECONDS });
  await recordOutcomes(plan.launches);
  return plan;
}

export function operationOf(
  action: Operation['action'],
  target: Target,
  plan: RemotePlan,
  options: RunOptions,
): Operation & { target: string } {
  const { name, workflow, hash, setup, questions } = plan;
  const again = { ...options, name, expect: undefined, force: undefined, json: undefined, query: undefined };
  const isSecret =
    plan.setsSecret || bringsSecret(requestOf(options)) || looksSecret('', Object.values(again).flat().join('\n'));
  const repeat = isSecret ? undefined : { options: again, setup, questions: questions.map(({ text }) => text) };
  return { action, target: target.name, name, workflow, hash, repeat, hasWarnings: questions.length > 0 };
}

/** A grant's live runs may be on other targets. One that cannot be asked about goes on counting. */
async function refreshOthers({ name }: Target): Promise<void> {
  const ledger = new GrantLog();
  const limited = ledger.rules.filter((rule) => rule.maxLive && ledger.stateOf(rule) === 'active');
  const live = limited
    .flatMap((rule) => ledger.spent(rule))
    .filter((use) => ledger.mayBeLive(use) && use.target !== name);
  await Promise.allSettled(
    [...new Set(live.map(({ target }) => target))].map(async (other) => reconcile(loadTarget(other), 20)),
  );
}

/** The user has approved another plan of this run. */
function refuseIfStale({ hash }: RemotePlan): void {
  const ledger = new GrantLog();
  const stale = ledger.rules.findLast(
    (rule) => rule.hash && ledger.stateOf(rule) === 'active' && !changedParts(rule.hash, hash).includes('target'),
  );
  if (stale?.hash) checkExpected(stale.hash, hash, ` The approval ${stale.id} is for the old one.`);
}

/** Sends a launch once. When no answer comes, it asks what became of it. */
export async function send(
  target: Target,
  plan: RemotePlan,
  options: RunOptions,
  { nonce }: GrantUse,
): Promise<Exclude<Launched, { refusal: string }>> {
  const settle = (outcome: LaunchResult): Promise<void> =>
    GrantLog.change((_, record) => record({ t: 'outcome', nonce, outcome }));
  const keepForeign = !(options.yes || asksToMove(plan.questions)) || undefined;
  const answers = (options.yes || plan.questions.length > 0) && { yes: true, keepForeign };
  const run = remoteRunOf(target, { ...options, expect: plan.hash, yes: undefined, ...answers });
  let answer: Launched;
  try {
    ({ value: answer } = await callThere(target, { op: 'launch', run, nonce }, { seconds: SECONDS }));
  } catch (error) {
    if (error instanceof Halted) await settle('unsent');
    if (error instanceof Halted) throw error;
    remark(messageOf(error), 'Asking what became of the launch.');
    const found = (await reconcile(target).catch(() => [])).find((launch) => launch.nonce === nonce);
    if (found?.stateDir && !MAY_NOT_HAVE_STARTED.includes(found.state))
      return { stateDir: found.stateDir, gpus: found.gpus };
    throw new UserError(
      found?.state === 'unsent'
        ? `"${plan.name}" was not started: ${found.note}. Its use is refunded, so the command may be repeated.`
        : `Whether "${plan.name}" was started is unknown, so its use is kept. This settles it: ${commandLine(['spflow', 'status', '--target', target.name])}`,
      ExitCode.unknown,
    );
  }
  await settle('refusal' in answer ? 'unsent' : 'started');
  if ('refusal' in answer) throw new UserError(`On ${target.name}: ${answer.refusal}`, answer.code);
  return answer;
}
