import { hash } from 'node:crypto';
import { escaped } from '../markup.ts';
import { oneLine } from '../../common/wording.ts';
import type { PageData } from './types.ts';

/** How every report begins, by which an earlier one is known. */
export const OPENING = '<!doctype html>\n<!-- spflow report -->\n';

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
