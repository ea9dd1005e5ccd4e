import { UserError } from '../common/errors.ts';
import { formatDuration, formatSize } from '../common/quantities.ts';
import { withoutSecrets } from '../common/secrets.ts';
import { commandLine, quote } from '../common/shell.ts';
import { indented, labelled, paragraphs, printable } from '../common/wording.ts';
import { counted, someOf } from '../common/words.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord, FailedLine, StartRecord } from '../journal/records.ts';
import { describeChange, ownChanges } from '../plan/changes.ts';
import type { Instance } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { conceal, HIDDEN } from '../recipe/concealed.ts';
import { prepareLaunch } from '../run/launch/launch.ts';
import { attemptByHand, placeholderAllocation } from '../run/launch/preview.ts';
import { describeLine } from '../views/failures.ts';
import { type InstanceFields, named } from '../views/view.ts';
import { contextByHand, grantFor, isSkipped, isUncut } from './by-hand.ts';
import { isSecretValue, maskedResolver } from './masking.ts';

/** What an attempt of the instance would be started with now. */
interface Shown extends InstanceFields {
  readonly dir: string;
  readonly setup: string;
  readonly script: string;
  /** What spflow adds to the caller's environment. */
  readonly env: Readonly<Record<string, string>>;
  readonly shell_options: readonly string[];
  readonly backend: string;
  readonly operator: Readonly<Record<string, unknown>>;
  readonly resources: { cpus: number; memory?: number; gpus: number; nodes: number; timeout?: number };
  readonly products: Readonly<Record<string, string>>;
  readonly log: string;
  readonly failed_at?: FailedLine;
  /** How this may differ from what an attempt had, or will have. */
  readonly notes: readonly string[];
}

export function showInstance(workflow: Workflow, instance: Instance): Shown {
  const { resolver, history, recipe } = workflow;
  const task = resolver.taskOf(instance.stage);
  const allocation = placeholderAllocation(task);
  const grant = grantFor(workflow, instance);
  const context = contextByHand(workflow, maskedResolver(workflow), allocation);
  const { launch, operator, rendered } = awaitingResults(workflow, instance, () =>
    prepareLaunch(workflow, context, allocation, attemptByHand(instance, grant), undefined, { upstreamFile: null }),
  );
  const isFailed = instance.has(Flag.failed);
  return {
    ...named(instance),
    dir: launch.cwd,
    setup: conceal(rendered.setup.join('\n')),
    script: conceal(rendered.script.join('\n')),
    env: Object.fromEntries(
      Object.entries(launch.env).map(([name, value]) => [name, isSecretValue(name, value) ? HIDDEN : conceal(value)]),
    ),
    shell_options:
      operator.type === 'python' ? [] : [...launch.shellOptions, ...(recipe.settings.strictShell ? ['-u'] : [])],
    backend: task.backend.name,
    operator: settingsOf(operator),
    resources: {
      cpus: grant.cpus,
      memory: grant.memory || undefined,
      gpus: grant.gpus.length * grant.hosts.length,
      nodes: grant.hosts.length,
      timeout: workflow.settings.requestOf(instance).timeout ?? task.timeout,
    },
    products: Object.fromEntries(
      task.products.map(({ name }, product) => [name, resolver.productPath(instance, product)]),
    ),
    log: resolver.logOf(instance),
    failed_at: isFailed ? history.recordAt<EndRecord>(instance.cell('endAt'))?.failure?.line : undefined,
    notes: notesOn(workflow, instance),
  };
}

/** A script that reads results cannot be rendered before the tasks that give them have run. */
function awaitingResults<T>(
  { graph, identities, findings, resolver }: Workflow,
  instance: Instance,
  render: () => T,
): T {
  try {
    return render();
  } catch (error) {
    const reads = findings.get(resolver.taskOf(instance.stage))?.reading.references ?? [];
    const sources = new Set(reads.flatMap(({ path: [root, task] }) => (root === 'results' ? task : [])));
    const awaited: string[] = [];
    graph.forEachDependency(instance.unitTask, (dependency, { to }) => {
      if (sources.has(to.name) && !identities.isCurrent(dependency)) awaited.push(graph.nameOf(dependency));
    });
    if (!(error instanceof UserError) || awaited.length === 0) throw error;
    throw new UserError(
      `${instance.name} reads results of ${someOf(awaited)}, which must succeed before its script is known.`,
    );
  }
}

/** Under the recipe's own keys, and without those that are not set. */
function settingsOf(operator: object): Record<string, unknown> {
  const { fields = {}, ...others } = operator as { fields?: object };
  const isEmpty = (value: unknown): boolean =>
    value === undefined || (typeof value === 'object' && Object.keys(value ?? {}).length === 0);
  const hide = (name: string, value: unknown): unknown => {
    if (Array.isArray(value) && value.every((item) => typeof item === 'string')) return withoutSecrets(value);
    if (typeof value === 'string') return isSecretValue(name, value) ? HIDDEN : value;
    return value;
  };
  return Object.fromEntries(
    Object.entries({ ...others, ...fields })
      .filter(([, value]) => !isEmpty(value))
      .map(([key, value]) => [
        key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
        JSON.parse(JSON.stringify(value, hide)),
      ]),
  );
}

function notesOn(workflow: Workflow, instance: Instance): string[] {
  const { history, identities } = workflow;
  const was = history.recordAt<StartRecord>(instance.cell('startAt'))?.basis;
  const edits = was ? ownChanges(history.state, was, identities.basisOf(instance.unitTask), undefined) : [];
  return [
    ...(edits.length > 0 ? [`Since its last attempt: ${edits.map(describeChange).join('; ')}.`] : []),
    ...(isSkipped(workflow, instance) ? ['A run skips it, so this script does not run.'] : []),
    ...(isUncut(workflow, instance) ? ['Its split has not been cut yet, so its range is only a stand-in.'] : []),
  ];
}

export function showText(shown: Shown): string[] {
  const { cpus, memory, gpus, nodes, timeout } = shown.resources;
  const { type, ...settings } = shown.operator;
  const asked = [
    counted(cpus, 'CPU'),
    memory && formatSize(memory),
    gpus && counted(gpus, 'GPU'),
    nodes > 1 && counted(nodes, 'node'),
    timeout && `at most ${formatDuration(timeout)}`,
  ];
  const section = (title: string, text: string): string[] => (text ? [title, ...indented([text])] : []);
  const options = shown.shell_options.length > 0 ? ` (bash ${commandLine(shown.shell_options)})` : '';
  const facts = labelled({
    folder: shown.dir,
    operator: [
      `${type}, on backend ${shown.backend}`,
      ...Object.entries(settings).map(
        ([key, value]) => `${key}: ${typeof value === 'string' ? value : JSON.stringify(value)}`,
      ),
    ],
    resources: asked.filter(Boolean).join(', '),
    products: Object.entries(shown.products).map(([name, path]) => `${name}: ${path}`),
    log: shown.log,
    'failed at': describeLine(shown.failed_at),
    note: shown.notes,
  });
  const env = Object.entries(shown.env).map(([name, value]) => `${name}=${value === HIDDEN ? value : quote(value)}`);
  return paragraphs(
    [shown.instance, ...indented(facts)],
    section('Environment:', env.join('\n')),
    section('Setup:', shown.setup),
    section(`Script${options}:`, shown.script),
  ).map(printable);
}
