import { readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { UserError } from '../../common/errors.ts';
import { hasEntry } from '../../common/files.ts';
import { writeOutput } from '../../common/output-file.ts';
import { packageRoot } from '../../common/package-root.ts';
import { print } from '../../common/print.ts';
import { counted } from '../../common/words.ts';

interface Options {
  readonly target?: string[];
  readonly global?: boolean;
  readonly output: string;
  readonly force?: boolean;
  readonly list?: boolean;
}

const AGENTS = ['claude', 'cursor', 'codex'];
const PURPOSE = 'Write, check, launch and debug spflow and sflow recipes, on this machine or on a cluster.';

export async function main(options: Options): Promise<void> {
  if (options.list) return print(`spflow  ${PURPOSE}`);
  const docs = join(packageRoot, 'docs');
  const pages = readdirSync(docs).filter((name) => name.endsWith('.md'));
  // The guide for agents links to the other pages, which lie beside it.
  const files = new Map(pages.map((name) => [name, readFileSync(join(docs, name), 'utf8')]));
  files.set('SKILL.md', `---\nname: spflow\ndescription: ${PURPOSE}\n---\n\n${files.get('agents.md')}`);
  for (const folder of foldersOf(options).map((parent) => join(parent, 'spflow'))) {
    const written = [...files].filter(([name]) => options.force || !hasEntry(join(folder, name)));
    for (const [name, text] of written) writeOutput(join(folder, name), text);
    const kept = files.size - written.length;
    print(
      `Wrote ${counted(written.length, 'file')} to ${folder}.${kept ? ` Kept ${kept}, which --force replaces.` : ''}`,
    );
  }
}

function foldersOf({ target, global, output }: Options): string[] {
  if (global && !target) throw new UserError('--global belongs with --target. Give both.');
  if (!target) return [output];
  const agents = target.includes('all') ? AGENTS : target;
  const unknown = target.find((agent) => agent !== 'all' && !AGENTS.includes(agent));
  if (unknown !== undefined) throw new UserError(`--target takes ${AGENTS.join(', ')} or all, not "${unknown}".`);
  return agents.map((agent) => join(global ? homedir() : '', `.${agent}`, 'skills'));
}
