import type { ReasonRow } from '../../losses.ts';
import type { FailureData } from '../types.ts';

/** The failures behind something that was picked elsewhere on the page. */
export interface Focus {
  readonly label: string;
  matches(failure: FailureData): boolean;
}

export function onTask(task: string): Focus {
  return { label: `of ${task}`, matches: (failure) => failure.task === task };
}

/** `detail` is the unit's, and names what blocks it even where that lies beyond a task of the whole campaign. */
export function onUnit(kind: string, id: string, detail: string): Focus {
  return {
    label: `that hold up ${kind} ${id}`,
    matches: (failure) =>
      (failure.kind === kind && failure.unit === id) ||
      detail === `by ${failure.task}${failure.unit && `[${failure.unit}]`}` ||
      Object.entries(failure.blocks.units).some(([blocked, ids]) => blocked === kind && ids.includes(id)),
  };
}

export function onReason({ task, reason, units }: ReasonRow): Focus {
  const ids = new Set(units);
  return {
    label: `of ${task} like “${reason}”`,
    matches: (failure) => failure.task === task && (ids.size === 0 || ids.has(failure.unit)),
  };
}
