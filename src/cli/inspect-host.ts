import { confirm } from '../common/confirm.ts';
import type { Host } from '../inspect/entering.ts';
import { checkDenies, sitePolicyOn } from '../remote/guards.ts';
import { HOOKS } from './hooks.ts';

/** For `shell` and `audit`, which are held to the same site policy and denies as a run. */
export const HOST: Host = {
  hooks: HOOKS,
  sitePolicyOn,
  confirm,
  checkLaunch: (name) => checkDenies('launch', () => name),
};
