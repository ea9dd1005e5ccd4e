import type { Recipe } from '../recipe/types.ts';
import { UploadBacklog } from './additions/upload-backlog.ts';
import type { Failure } from './attempt/causes.ts';
import type { Execution } from './attempt/execution.ts';
import type { Session } from './session.ts';

/** Something that rides along with a run, and is only loaded when the recipe asks for it. */
export interface Hook {
  /** The attempt's script has been started. */
  started?(execution: Execution): void;
  /** It has passed its checks, and its success is not yet recorded. It can still be made a failure. */
  succeeded?(execution: Execution): Promise<Failure | undefined>;
  /** However it ended. */
  ended?(execution: Execution): void;
  /** Nothing more will run, and the allocations are still held. */
  finishing?(): Promise<void>;
}

export async function hooksOf(session: Session): Promise<Hook[]> {
  const { recipe } = session.layout;
  const hooks: Hook[] = [];
  const backlog = recipe.campaign && new UploadBacklog(session.layout, session.office.journal.stateDir);
  if (recipe.tasks.some(({ uploads }) => uploads.length > 0))
    hooks.push(await (await import('./additions/uploads.ts')).uploadsOf(session, backlog?.added ?? []));
  backlog?.settle();
  if (recipe.tasks.some(({ backend }) => backend.type === 'kubernetes' && !backend.sharedFiles))
    hooks.push((await import('./additions/left-in-pods.ts')).lossWarningsOf(session));
  if (isMonitored(recipe)) hooks.push(new (await import('./additions/monitoring.ts')).Monitoring(session));
  return hooks;
}

/** Whether the dry-run has any to list, and the end of a run any to wrap up. */
export function hasHooks(recipe: Recipe): boolean {
  return recipe.storage.length > 0 || isMonitored(recipe);
}

function isMonitored(recipe: Recipe): boolean {
  return recipe.monitor !== undefined || recipe.tasks.some(({ monitor }) => monitor);
}
