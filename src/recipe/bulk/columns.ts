import { getOrCreate } from '../../common/collections.ts';
import { UserError } from '../../common/errors.ts';
import { didYouMean } from '../../common/nearest.ts';
import { mergeFragments } from '../merge.ts';
import { childOf } from '../tree.ts';

export const FILES_COLUMN = 'sflow_config_file';
const RESERVED = [FILES_COLUMN, 'job_name', 'missable_tasks'] as const;
export type Reserved = (typeof RESERVED)[number];

/** `Job Name` is `job_name`. */
const loosely = (name: string): string => name.toLowerCase().replace(/[\s-]+/g, '_');

export function reservedAs(column: string): Reserved | undefined {
  return RESERVED.find((name) => name === loosely(column));
}

/** What a column sets. */
export interface ColumnTarget {
  readonly name: string;
  readonly kind: 'set' | 'artifacts';
  /** The recipe gives it a number. */
  readonly isNumber: boolean;
}

const DECLARATIONS = [
  ['set', 'variables'],
  ['set', 'workflow', 'variables'],
  ['artifacts', 'artifacts'],
] as const;

/** The variables and artifacts of each list of files, which is read once. */
export class ColumnTargets {
  private readonly known = new Map<string, ColumnTarget[]>();

  constructor(private readonly cwd: string) {}

  of(files: readonly string[]): ColumnTarget[] {
    return getOrCreate(this.known, files.join('\0'), () => {
      const tree = mergeFragments(this.cwd, files);
      return DECLARATIONS.flatMap(([kind, ...path]) => {
        const declared = childOf(tree, ...path);
        return [...(declared?.kind === 'map' ? declared.entries.keys() : [])].map((name) => {
          const value = childOf(declared, name, 'value');
          return { name, kind, isNumber: value?.kind === 'scalar' && value.plain && !Number.isNaN(Number(value.text)) };
        });
      });
    });
  }
}

/** Another spelling will do where only one name fits. */
export function targetOf(column: string, targets: readonly ColumnTarget[]): ColumnTarget | undefined {
  const alike = targets.filter(({ name }) => loosely(name) === loosely(column));
  const isPlain = alike.every(({ name }) => name === alike[0]?.name);
  return alike.find(({ name }) => name === column) ?? (isPlain ? alike[0] : undefined);
}

export function unknownColumn(place: string, column: string, targets: readonly ColumnTarget[]): UserError {
  const hint = didYouMean(column, [...targets.map(({ name }) => name), ...RESERVED]);
  return new UserError(`${place}: column "${column}" names no variable or artifact of any row's files.${hint}`);
}
