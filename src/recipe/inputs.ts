import type { Problems, Text } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { textOf } from './text.ts';
import { entriesOf, type Scalar } from './tree.ts';
import type { Task } from './types.ts';

export interface NamedInput {
  readonly texts: readonly Text[];
  /** It was written as a list, so it is one however many paths it holds. */
  readonly isList: boolean;
}

export function readInputs({ inputs: spec }: Format.Task, problems: Problems): Pick<Task, 'inputs' | 'namedInputs'> {
  if (Array.isArray(spec)) return { inputs: (spec as Scalar[]).map(textOf) };
  const named = entriesOf(spec).map(({ name, at, spec: paths }): [string, NamedInput] => {
    if (!/^[A-Za-z_][\w-]*$/.test(name)) problems.error(`"${name}" cannot name an input. Write NAME: PATH.`, at);
    return [name, { texts: [paths].flat().map(textOf), isList: Array.isArray(paths) }];
  });
  return {
    inputs: named.flatMap(([, { texts }]) => texts),
    namedInputs: named.length > 0 ? new Map(named) : undefined,
  };
}
