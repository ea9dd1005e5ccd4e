import { createReadStream, realpathSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { ExitCode, messageOf, UserError } from '../common/errors.ts';
import { statIfPresent, unreadable, writeWhole } from '../common/files.ts';
import { print, remark } from '../common/print.ts';
import { splitSetting } from '../common/secrets.ts';
import { requestOfRun } from '../journal/sealed-settings.ts';
import type { CampaignOptions } from '../run/locate.ts';
import { submissionsOf } from '../run/submissions.ts';
import { documentOf, OPENING } from '../views/html/document.ts';
import { pageDataOf } from '../views/html/page-data.ts';
import { leaveOut, redactorOf } from '../views/html/redaction.ts';
import type { PageData } from '../views/html/types.ts';
import { statusOf } from '../views/status.ts';
import { type Opened, openView, select } from './reading.ts';

interface PageOptions extends CampaignOptions {
  readonly all?: boolean;
  /** Set for a target, which sends back the data. The page's code is always this machine's. */
  readonly dataOnly?: true;
}

/** `file` may be `-`, for stdout. */
export async function writePage(file: string, selectors: readonly string[], options: PageOptions): Promise<ExitCode> {
  if (options.dataOnly) {
    print(JSON.stringify(await dataHere(selectors, options)));
    return ExitCode.done;
  }
  const save = file === '-' ? (page: string) => process.stdout.write(page) : await saverOf(file);
  save(await documentOf(await (options.target ? dataThere : dataHere)(selectors, options)));
  return ExitCode.done;
}

async function dataHere(selectors: readonly string[], options: PageOptions): Promise<PageData> {
  const view = await openView(options);
  const { history, driver } = view;
  const isBlind = warnOfUnknownSecrets(view, options);
  return pageDataOf(view, {
    status: statusOf(view, driver, await submissionsOf(history.stateDir, history.state, driver)),
    selectors,
    selection: selectors.length > 0 ? await select(view, selectors) : undefined,
    all: options.all === true,
    redact: isBlind ? leaveOut : redactorOf([...Object.entries(process.env), ...(await settingsOf(view))]),
  });
}

async function dataThere(selectors: readonly string[], options: PageOptions): Promise<PageData> {
  const { outputThere } = await import('../remote/client/read.ts');
  return JSON.parse(await outputThere('report', [selectors], { ...options, dataOnly: true } as PageOptions));
}

/** The recipe's variables and `env`, as far as they can be known from here. */
async function settingsOf({ located, history }: Opened): Promise<[string, string | undefined][]> {
  const { run } = history.state;
  const [{ loadRecipe }, { plannedScopes }] = await Promise.all([
    import('../recipe/load.ts'),
    import('../recipe/compose/resolve.ts'),
  ]);
  const recipe = located.recipe ?? (run && ifKnown(() => loadRecipe(requestOfRun(run).request)));
  const scopes = recipe && ifKnown(() => plannedScopes(recipe));
  if (!scopes) return [];
  const setting = (name: string, value: () => string): [string, string | undefined] => [name, ifKnown(value)];
  return [
    ...[...recipe.variables.keys()].map((name) => setting(name, () => scopes.variableText(name))),
    ...recipe.tasks.flatMap((task) => [
      ...[...task.variables.keys()].map((name) => setting(name, () => scopes.variableText(name, task))),
      ...[...task.env].map(([name, text]) => setting(name, () => text.render(scopes.of(task)))),
    ]),
  ];
}

function ifKnown<T>(workOut: () => T): T | undefined {
  try {
    return workOut();
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}

/** Says whether there are any. */
function warnOfUnknownSecrets({ history }: Opened, { set = [], artifact = [] }: PageOptions): boolean {
  const given = [...set, ...artifact].map((setting) => splitSetting(setting)[0]);
  const unknown = history.state.run?.withheld.filter((name) => !given.includes(name)) ?? [];
  if (unknown.length === 0) return false;
  remark(
    `warning: the last run set ${unknown.join(', ')}, which looked secret and was not stored. A log may show it, so the page leaves out all text from logs and messages. To keep that text, give it again with -f and --set.`,
  );
  return true;
}

/** Refuses before any work is done. Only an earlier report or an empty file is replaced, through any link to it. */
async function saverOf(file: string): Promise<(page: string) => void> {
  if (file === '') throw new UserError('--html needs the name of a file, such as report.html.');
  const stats = await statIfPresent(file);
  if (stats?.isDirectory() || file.endsWith('/'))
    throw new UserError(`${file} is a folder. Give --html the name of a file, such as report.html.`);
  if (stats && !(stats.isFile() && (stats.size === 0 || (await isReport(file)))))
    throw new UserError(`${file} is not a report that spflow wrote, so it was left alone. Give --html another name.`);
  return (page) => {
    try {
      writeWhole(stats ? realpathSync(file) : file, page, { mode: stats?.mode });
    } catch (error) {
      throw new UserError(`Cannot write ${file}: ${messageOf(error)}`);
    }
    print(file);
  };
}

async function isReport(file: string): Promise<boolean> {
  const start = await text(createReadStream(file, { end: 2 * OPENING.length })).catch((error: unknown) => {
    throw unreadable(file, error);
  });
  return start.replaceAll('\r', '').startsWith(OPENING);
}
