import { text } from 'node:stream/consumers';
import { forEachConcurrently } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { remark } from '../common/print.ts';
import { commandLine, quote } from '../common/shell.ts';
import { indented } from '../common/wording.ts';
import { someOf } from '../common/words.ts';
import { pythonCommand } from '../operators/python.ts';
import { lines } from '../operators/shell.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { LIFE } from '../products/lives.ts';
import type { Mover } from '../products/moving.ts';
import type { Output } from '../products/ownership.ts';
import { trialClearingLine } from '../products/trial.ts';
import { describeLine } from '../views/failures.ts';
import { describeMissing, type EnterOptions, type Entry, enter, type Host, withTrial } from './entering.ts';
import { type ScriptEnd, Session } from './session.ts';
import { groupMembersBefore } from './subject.ts';

export interface ShellOptions extends EnterOptions {
  readonly command?: string;
  readonly rerun?: boolean;
}

const RELAXED = 'set +eu +o pipefail';
/** Bash sets these itself. */
const BASH_OWN =
  'BASH*|_*|PS?|FUNCNAME|GROUPS|DIRSTACK|PIPESTATUS|HIST*|LINENO|*RANDOM|*SECONDS|EPOCH*|SHELLOPTS|SHLVL|*UID|PPID|COMP_*';

/** Gives the exit status of the shell, of its command or, with neither, of the script. */
export async function openShell(selector: string, options: ShellOptions, host: Host): Promise<number> {
  const entry = await enter(selector, options, host);
  const { workflow, instance } = entry;
  const isInteractive = options.command === undefined && process.stdin.isTTY === true;
  const canInteract = workflow.resolver.taskOf(instance.stage).operator.type !== 'ssh';
  if (isInteractive && !canInteract && !options.rerun)
    throw new UserError(`${instance.name} runs over ssh, which gives it no terminal. Use -c COMMAND or --rerun.`);
  const command = options.command ?? (isInteractive || options.rerun ? undefined : await text(process.stdin));
  const converse = (session: Session, rerun: string): Promise<number> =>
    command === undefined
      ? session.runShell(interactiveShell(instance, rerun), true)
      : session.runShell(lines(`${RELAXED}; ${rerun}`, command), false);

  if (options.rerun) {
    return withTrial(entry, { ...options, made: 'keep' }, host, async (session) => {
      const end = await session.runScript(session.instance);
      remark(...describeEnd(end));
      if (session.isStopped || (command === undefined && !(isInteractive && canInteract))) return end.status;
      if (isInteractive)
        remark('This is its shell. "rerun" runs the script again, "rerun -x" traces it, and "exit" leaves.');
      return converse(session, session.mover ? rerunFunction(session, session.mover) : '');
    });
  }

  if (entry.missing.length > 0) remark(`warning: ${describeMissing(entry)}`);
  const members = groupMembersBefore(workflow, instance).map(({ name }) => name);
  if (members.length > 0 && !options.restore)
    remark(`warning: its group's folder is empty. --restore first runs ${someOf(members)} there.`);
  return watchingProducts(entry, isInteractive, async () => {
    if (members.length > 0 && options.restore)
      return withTrial(entry, { ...options, made: 'discard', ofMembersOnly: true }, host, (session) =>
        converse(session, ''),
      );
    const session = new Session(workflow, instance);
    try {
      await session.open(options);
      return await converse(session, '');
    } finally {
      await session.close().finally(() => session.removeFolder());
    }
  });
}

export function describeEnd({ status, line }: ScriptEnd): string[] {
  return [`The script exited with ${status}${line ? `, at ${describeLine(line)}` : '.'}`];
}

/** A new bash takes only what is exported, so the functions and other variables of `setup` are handed to it as its rc file. */
function interactiveShell({ name }: Instance, rerun: string): string {
  const own = lines(`_sp_name=${quote(name)}; PS1='($_sp_name) \\W \\$ '; HISTFILE=; unset PROMPT_COMMAND`, rerun);
  const variables = `for _sp_name in $(compgen -v); do case $_sp_name in ${BASH_OWN}) ;; *) declare -p "$_sp_name" ;; esac; done`;
  return `${RELAXED}; exec bash --rcfile <(declare -f; ${variables}; printf '%s\\n' ${quote(own)}) -i`;
}

/** Defines `rerun`, whose arguments are further options of `set`. It is not exported, since it may hold a secret. */
function rerunFunction(session: Session, mover: Mover): string {
  const { launch, operator } = session.prepare(session.instance);
  const python = operator.type === 'python' ? pythonCommand(operator, { ...launch, setup: '' }) : undefined;
  const pieces = Object.entries(python?.env ?? {}).filter(([name]) => !(name in launch.env));
  const script = python
    ? `${pieces.map(([name, value]) => `${name}=${quote(value)} `).join('')}${commandLine(python.argv)}`
    : launch.script;
  const folders = commandLine(['mkdir', '-p', '--', ...session.foldersOf(session.instance)]);
  const options = `set ${commandLine(launch.shellOptions)} "$@"`;
  return `rerun() ( cd / && ${trialClearingLine(mover)} && ${folders} && cd -- ${quote(launch.cwd)} || exit; _sp_text=${quote(`${options} --; ${script}`)}; eval "$_sp_text" )`;
}

/** A shell can write anywhere, so it says what is finished before, and what has changed after. */
async function watchingProducts(
  { workflow, instance }: Entry,
  isInteractive: boolean,
  work: () => Promise<number>,
): Promise<number> {
  const own = await intactOf(workflow, workflow.outputs.products(instance));
  const watched = [...own, ...(await intactOf(workflow, productsReadBy(workflow, instance)))];
  if (own.length > 0 && isInteractive)
    remark(
      `Its finished products are in place: ${someOf(own.map(({ path }) => path))}. To run the script without harming them, use --rerun.`,
    );
  const status = await work();
  const intact = new Set(await intactOf(workflow, watched));
  const changed = watched.filter((output) => !intact.has(output)).map(({ path }) => path);
  if (changed.length > 0) {
    remark(
      'warning: these finished products were changed or removed while the shell was open:',
      ...indented([someOf(changed, 10)]),
      'A run that needs one will not take it as done. It makes it again, and asks first if that means moving your version aside.',
    );
  }
  return status;
}

function productsReadBy({ graph, identities, outputs }: Workflow, { unitTask }: Instance): Output[] {
  const read: Output[] = [];
  graph.forEachDependency(unitTask, (dependency, { reads }) => {
    for (const instance of graph.instancesOf(dependency, identities))
      read.push(...reads.map((product) => outputs.product(instance, product)));
  });
  return read;
}

async function intactOf({ ownership }: Workflow, outputs: readonly Output[]): Promise<Output[]> {
  const intact = new Set<Output>();
  await forEachConcurrently(outputs, async (output) => {
    const { isStamped, isOnHost } = LIFE[output.life];
    if (isStamped && !isOnHost && (await ownership.examine(output)).is === 'intact') intact.add(output);
  });
  return outputs.filter((output) => intact.has(output));
}
