import { basename } from 'node:path';
import { range } from '../common/collections.ts';
import { UserError } from '../common/errors.ts';
import { formatDuration } from '../common/quantities.ts';
import type { Layout } from '../plan/layout.ts';
import type { Placement } from '../plan/placement/index.ts';
import { placeholderNodes } from '../recipe/scopes.ts';
import type { Backend, Monitor, UploadAll } from '../recipe/types.ts';
import { archiveKey, planUpload } from '../uploads/plan.ts';
import { whyUnwatchable } from '../monitor/watched.ts';
import { LaunchContext } from '../run/launch/context.ts';
import { addressOf, isFolderKey } from '../uploads/keys.ts';

interface ListedUpload {
  /** Null for `upload_all`. */
  readonly task: string | null;
  readonly from: string;
  readonly to: string;
  readonly on_error: string;
}

export interface PlannedHooks {
  readonly json: object;
  readonly sections: readonly (readonly [title: string, lines: readonly string[]])[];
}

/** The uploads and monitors of a dry-run. It reads the environment and the AWS profile files, and calls nobody. */
export async function plannedHooks(layout: Layout, placement: Placement | undefined): Promise<PlannedHooks> {
  const { recipe } = layout;
  const uploads = uploadsOf(layout, placement);
  const credentials = uploads.length > 0 ? await (await import('../uploads/credentials.ts')).findCredentials() : null;
  const owners = [
    { task: null, monitor: recipe.monitor, backends: recipe.tasks.map(({ backend }) => backend) },
    ...recipe.tasks.map(({ name, monitor, backend }) => ({ task: name, monitor, backends: [backend] })),
  ];
  const monitors = owners.flatMap(({ task, monitor, backends }) =>
    monitor ? [{ task, description: describe(monitor, backends) }] : [],
  );
  return {
    json: { uploads, s3_credentials: credentials, monitors },
    sections: [
      [
        'Uploads:',
        uploads.map(
          ({ task, from, to, on_error }) => `${task ?? 'upload_all'}: ${from} -> ${to} (on error: ${on_error})`,
        ),
      ],
      ['S3 credentials, not tried against a server:', credentials ? [credentials.description] : []],
      ['Monitors:', monitors.map(({ task, description }) => `${task ?? 'the workflow'}: ${description}`)],
    ],
  };
}

/** Of a campaign's task, its first unit stands for all. */
function uploadsOf({ recipe, graph, places, history }: Layout, placement: Placement | undefined): ListedUpload[] {
  const context = new LaunchContext(places, history, ({ unitTask, replica }) => {
    const task = places.taskOf(graph.stageOf(unitTask));
    const { nodes = [0], gpus = [] } = placement?.of(task, replica) ?? {};
    const hosts = placeholderNodes(task.backend);
    return { hosts: nodes.flatMap((at) => hosts[at] ?? []), gpus };
  });
  const asWritten = ({ target, to }: UploadAll): string =>
    addressOf(target, [target.prefix.replace(/\/$/, ''), to?.source ?? ''].join(target.prefix && '/'));
  const listed = graph.declared.flatMap((stage) => {
    const { uploads, resources } = places.taskOf(stage);
    const [unit] = uploads.length === 0 ? [] : stage.of.parent ? graph.active(stage.of) : [0];
    return uploads.flatMap((upload): ListedUpload[] => {
      const unresolved = {
        task: stage.name,
        from: upload.from.source,
        to: asWritten(upload),
        on_error: upload.onError,
      };
      if (unit === undefined) return [unresolved];
      const unitTask = graph.unitTask(stage, unit);
      return range(places.widthOf(unitTask)).map((replica) => {
        const task = graph.nameOf(unitTask, replica);
        try {
          const scope = context.uploadScopeOf({ unitTask, replica }, { attempt: 1, cpus: resources.cpus ?? 1 });
          const { from, to, keyFor } = planUpload(places, { unitTask, replica }, upload, scope);
          const key = keyFor(isFolderKey(to) ? to + basename(from) : to);
          return { ...unresolved, task, from, to: addressOf(upload.target, key) };
        } catch (error) {
          // Results exist only once their task has run.
          const waits = [upload.from, upload.to].some((text) =>
            text?.references.some(({ path }) => path[0] === 'results'),
          );
          if (error instanceof UserError && (waits || recipe.settings.usesUnitDirs)) return { ...unresolved, task };
          throw error;
        }
      });
    });
  });
  const all = recipe.uploadAll;
  if (!all) return listed;
  const to = addressOf(all.target, archiveKey(context, all));
  return [...listed, { task: null, from: places.runDir, to, on_error: all.onError }];
}

function describe({ scopes, custom, usedByTasks, formats }: Monitor, backends: readonly Backend[]): string {
  const intervals = [...scopes, ...(custom ? [['custom', custom.interval] as const] : [])];
  const unwatched = (usedByTasks.length > 0 ? [] : [...new Set(backends)]).filter(whyUnwatchable);
  return [
    intervals.map(([scope, seconds]) => `${scope} ${formatDuration(seconds)}`).join(', '),
    usedByTasks.length > 0 && `on the nodes of ${usedByTasks.join(', ')}`,
    formats.length > 0 && `report as ${formats.join(', ')}`,
    ...unwatched.map((backend) => `not on backend "${backend.name}", as ${whyUnwatchable(backend)}`),
  ]
    .filter(Boolean)
    .join('; ');
}
