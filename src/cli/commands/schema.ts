import { readFileSync } from 'node:fs';
import { launcherStem } from '../../common/package-root.ts';
import { print } from '../../common/print.ts';

export async function main(): Promise<void> {
  // The build leaves it beside the launcher, with the files of schema/ joined.
  print(readFileSync(`${launcherStem()}.schema.json`, 'utf8').trimEnd());
}
