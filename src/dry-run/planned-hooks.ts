import { describeMonitor } from '../monitor/watched.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Workflow } from '../plan/workflow.ts';
import { plannedPulls } from '../run/prefetch.ts';
import { listUploads } from '../uploads/plan.ts';

export interface PlannedHooks {
  readonly json: object;
  readonly sections: readonly (readonly [title: string, lines: readonly string[]])[];
}

/** The uploads, monitors and pulls of a dry-run. It reads the environment and the AWS profile files, and calls nobody. */
export async function plannedHooks(workflow: Workflow, placement: Placement | undefined): Promise<PlannedHooks> {
  const { recipe } = workflow;
  const uploads = listUploads(workflow, placement);
  const credentials = uploads.length > 0 ? await (await import('../uploads/credentials.ts')).findCredentials() : null;
  const owners = [
    { task: null, monitor: recipe.monitor, backends: recipe.tasks.map(({ backend }) => backend) },
    ...recipe.tasks.map(({ name, monitor, backend }) => ({ task: name, monitor, backends: [backend] })),
  ];
  const monitors = owners.flatMap(({ task, monitor, backends }) => {
    if (!monitor) return [];
    const named = recipe.tasks.flatMap(({ name, backend }) => (monitor.usedByTasks.includes(name) ? [backend] : []));
    return [{ task, description: describeMonitor(monitor, named.length > 0 ? named : backends) }];
  });
  const prefetch = plannedPulls(workflow, placement).map(({ backend, image, nodes }) => ({
    backend: backend.name,
    image,
    nodes: nodes ? [...nodes].sort((a, b) => a - b) : null,
  }));
  return {
    json: { uploads, s3_credentials: credentials, monitors, prefetch },
    sections: [
      [
        'Images to pull before any task starts:',
        prefetch.map(
          ({ backend, image, nodes }) => `${image}: ${nodes ? `nodes ${nodes}` : 'every node'} of ${backend}`,
        ),
      ],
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
