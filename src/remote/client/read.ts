import { ExitCode, UserError } from '../../common/errors.ts';
import { type JsonOptions, print, printJson, remark, wantsJson } from '../../common/print.ts';
import { commandLine } from '../../common/shell.ts';
import type { CampaignOptions } from '../../run/locate.ts';
import { obtainUse } from '../grants/authorise.ts';
import { GrantLog } from '../grants/log.ts';
import { filesThere, fragmentsOf, type ReadAnswer, type ReadCommand } from '../protocol.ts';
import { isActive, type LaunchStatus } from '../server/launch-records.ts';
import { loadTarget, type Target } from '../targets.ts';
import { type LaunchData, launchText, recordOutcomes, unconfirmedOn } from './reconcile.ts';
import { callThere, Unobservable } from './ssh.ts';

const SECONDS = 120;

type Options = CampaignOptions & JsonOptions & { readonly follow?: boolean; readonly wait?: number };

type Answer = { readonly stdout: string; readonly stderr: string; readonly value: ReadAnswer };

/** A damaged ledger stops launches, but must not blind anyone. */
function ledgerIfWhole(): GrantLog | undefined {
  try {
    return new GrantLog();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    remark(`warning: ${error.message}`);
    return undefined;
  }
}

export async function readThere(
  name: string,
  command: ReadCommand,
  args: readonly unknown[],
  options: Options,
): Promise<ExitCode> {
  const target = loadTarget(name);
  return relay(target, await askThere(target, ledgerIfWhole(), command, args, options));
}

/** What `report` prints there, for this end to make something of. */
export async function reportThere(name: string, selectors: readonly string[], options: Options): Promise<string> {
  const target = loadTarget(name);
  const output = await askThere(target, ledgerIfWhole(), 'report', [selectors], options);
  relay(target, { ...output, stdout: '' });
  return output.stdout;
}

export async function askThere(
  target: Target,
  ledger: GrantLog | undefined,
  command: ReadCommand,
  args: readonly unknown[],
  options: Options,
): Promise<Answer> {
  if (options.follow)
    throw new UserError('--follow cannot go with --target, whose reads are bounded. Use --tail, or spflow watch.');
  if (options.name && (options.stateDir || options.file))
    throw new UserError('Name the run with --name, or with -f and --state-dir, not both.');
  const request = {
    op: 'read',
    command,
    args,
    options: { ...options, target: undefined, file: options.file && filesThere(options.file) },
    fragments: fragmentsOf(target),
    unconfirmed: ledger ? unconfirmedOn(target, ledger) : [],
  } as const;
  const output = await callThere(target, request, { seconds: SECONDS });
  if (ledger) await recordOutcomes(output.value.launches);
  return output;
}

export async function statusThere(targetName: string, options: Options): Promise<ExitCode> {
  const target = loadTarget(targetName);
  const ledger = ledgerIfWhole();
  const asked = { ...options, json: wantsJson(options), query: undefined };
  const output = await askThere(target, ledger, 'status', [], asked).catch(async (error: unknown) => {
    if (!(error instanceof Unobservable)) throw error;
    if (ledger && !ledger.launches.some((use) => use.target === target.name))
      error.message += `\nThis project has sent no launch to ${target.name}.`;
    if (wantsJson(options)) await printJson({ state: 'unobservable', error: error.message }, options.query);
    throw error;
  });
  const launches = latestOf(target, output.value.launches, ledger).filter(
    (one) => (options.name ?? one.name) === one.name,
  );
  const isBare = !options.file && !options.stateDir;
  const neverRan =
    isBare &&
    output.value.code === ExitCode.badInput &&
    (launches.length > 0 || !options.name) &&
    launches.every(({ state }) => state === 'unsent' || state === 'starting');
  const isUnknown = launches.some(({ state }) => state === 'unknown');
  if (wantsJson(options) && (neverRan || !output.value.error)) {
    const status = neverRan ? { state: launches.some(isActive) ? 'queued' : 'not_started' } : JSON.parse(output.stdout);
    await printJson({ ...status, launches }, options.query);
  } else if (!wantsJson(options)) {
    print(
      ...launches.map(launchText),
      ...(neverRan && launches.length === 0 ? [`Nothing has been run on ${target.name}.`] : []),
    );
  }
  const code = neverRan ? ExitCode.done : relay(target, wantsJson(options) ? { ...output, stdout: '' } : output);
  return isUnknown ? ExitCode.unknown : code;
}

/** The last launch of each name, and any that is still active. A void claim has no name but the ledger's. */
function latestOf(target: Target, statuses: readonly LaunchStatus[], ledger: GrantLog | undefined): LaunchData[] {
  const names = new Map(ledger?.launches.map(({ nonce, name }) => [nonce, name]));
  const all = statuses.flatMap(({ nonce, state, note, name = names.get(nonce) }) =>
    name === undefined ? [] : { target: target.name, name, nonce, state, note },
  );
  const last = new Map(all.map((launch) => [launch.name, launch]));
  return all.filter((launch) => last.get(launch.name) === launch || isActive(launch));
}

function relay({ name }: Target, { stdout, stderr, value }: Answer): ExitCode {
  process.stdout.write(stdout);
  if (stderr) remark(stderr);
  if (value.error) throw new UserError(`On ${name}: ${value.error}`, value.code);
  return value.code;
}

export async function cancelThere(
  targetName: string,
  { target: _, name: given, ...options }: Options,
): Promise<ExitCode> {
  const target = loadTarget(targetName);
  const { wait = 0, json, query, ...others } = options;
  if (Object.keys(others).length > 0) throw new UserError('With --target, the run to cancel is named by --name alone.');
  const ledger = new GrantLog();
  const sent = ledger.launches.filter(
    (use) => use.target === target.name && ledger.outcomes.get(use.nonce) !== 'unsent',
  );
  const live = new Set(sent.filter((use) => ledger.mayBeLive(use)).map((use) => use.name));
  if (!given && live.size > 1)
    throw new UserError(`Several runs may be live on ${target.name}: ${commandLine([...live])}. Pick one with --name.`);
  const name = given ?? [...live][0] ?? sent.at(-1)?.name;
  if (name === undefined)
    throw new UserError(`This project has launched nothing on ${target.name}. Name the run with --name.`);
  const workflow = sent.findLast((use) => use.name === name)?.workflow ?? name;
  await obtainUse(
    { action: 'cancel', target: target.name, name, workflow },
    `Cancel "${name}" on ${target.name}?`,
    'Ask the user, and record a yes with: spflow grant add --action cancel',
  );
  const request = { op: 'cancel', name, options: { wait, json, query }, unconfirmed: unconfirmedOn(target) } as const;
  const output = await callThere(target, request, { seconds: wait + SECONDS });
  await recordOutcomes(output.value.launches);
  return relay(target, output);
}
