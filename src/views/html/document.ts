import { hash } from 'node:crypto';
import { createReadStream, realpathSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { messageOf, UserError } from '../../common/errors.ts';
import { statIfPresent, unreadable, writeWhole } from '../../common/files.ts';
import { print } from '../../common/print.ts';
import { escaped, oneLine } from '../../common/wording.ts';
import type { PageData } from './types.ts';

/** How every report begins, by which an earlier one is known. */
const OPENING = '<!doctype html>\n<!-- spflow report -->\n';

export async function documentOf(data: PageData): Promise<string> {
  const { script, style } = await import('./libraries.ts');
  const digest = (text: string): string => `'sha256-${hash('sha256', text, 'base64')}'`;
  // Only this script and this style may run, nothing may be fetched, and no text may be turned into markup.
  const policy = [
    "default-src 'none'",
    `script-src ${digest(script)}`,
    `style-src ${digest(style)}`,
    'img-src data:',
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  return `${OPENING}<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join('; ')}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${escaped(oneLine(data.workflow))} · spflow report</title>
<link rel="icon" href="data:,">
<style>${style}</style>
</head>
<body>
<noscript>This page is drawn by its own script. "spflow report" prints its tables as text.</noscript>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>
<script>${script}</script>
</body>
</html>
`;
}

/** Refuses before any work is done. Only an earlier report or an empty file is replaced, through any link to it. */
export async function saverOf(file: string): Promise<(page: string) => void> {
  if (file === '') throw new UserError('--html needs the name of a file, such as report.html.');
  const stats = await statIfPresent(file);
  if (stats?.isDirectory() || file.endsWith('/'))
    throw new UserError(`${file} is a folder. Give --html the name of a file, such as report.html.`);
  if (stats && !(stats.isFile() && (stats.size === 0 || (await isReport(file)))))
    throw new UserError(`${file} is not a report that spflow wrote, so it was left alone. Give --html another name.`);
  return (page) => {
    try {
      writeWhole(stats ? realpathSync(file) : file, page, { mode: stats?.mode });
    } catch (error) {
      throw new UserError(`Cannot write ${file}: ${messageOf(error)}`);
    }
    print(file);
  };
}

async function isReport(file: string): Promise<boolean> {
  const start = await text(createReadStream(file, { end: 2 * OPENING.length })).catch((error: unknown) => {
    throw unreadable(file, error);
  });
  return start.replaceAll('\r', '').startsWith(OPENING);
}
