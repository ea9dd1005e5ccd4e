import type { Product } from '../recipe/types.ts';

/** What spflow does with one kind of product. */
interface Rules {
  /** A verdict records its files, which proves later that they are ours to move or delete. */
  readonly isStamped: boolean;
  /** Each attempt starts without it. */
  readonly isCleared: boolean;
  /** The old version waits beside it during an attempt, and is put back if that fails. */
  readonly isSetAside: boolean;
  /** It makes its task a target. If it is lost or differs, the task and all downstream run again, where others are restored. */
  readonly isResult: boolean;
  /** It counts against the disk budget, and is deleted once all have read it. */
  readonly isReclaimed: boolean;
  /** It lies in its group's folder, which only that host can see and which goes when the group ends. */
  readonly isOnHost: boolean;
  /** Whether every run looks for it when its task is a target. */
  readonly isChecked: boolean | 'if the task has no result';
}

const PLAIN: Rules = {
  isStamped: true,
  isCleared: true,
  isSetAside: false,
  isResult: false,
  isReclaimed: false,
  isOnHost: false,
  isChecked: 'if the task has no result',
};

export const LIFE: Readonly<Record<Product['life'], Rules>> = {
  plain: PLAIN,
  temporary: { ...PLAIN, isReclaimed: true, isChecked: false },
  final: { ...PLAIN, isCleared: false, isSetAside: true, isResult: true, isChecked: true },
  persistent: { ...PLAIN, isStamped: false, isCleared: false, isChecked: true },
  local: { ...PLAIN, isOnHost: true, isChecked: false },
};
