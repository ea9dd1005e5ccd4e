// usage: node --import tsx bench/html.ts
// Times report --html on ShapePipe's recipe, and the page in Chromium. All times are CPU time.
import { readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { dataIn, launchChromium } from '../test/views/html/support.ts';
import { finish, folder, measure, repository, SPFLOW, show } from './measure.js';
import { makeSurvey, write } from './survey.js';

const CASES = [
  [2300, []],
  [23_000, []],
  [2300, ['--fail', 'exp_psf']],
  [23_000, ['--fail', 'exp_psf']],
];

const ACTIONS = {
  load: (page, url) => page.goto(url).then(() => page.waitForFunction(() => document.querySelector('canvas'))),
  search: (page) =>
    page.evaluate(() => {
      const box = document.querySelector('#failures input');
      if (box) Object.assign(box, { value: 'no stars 25' }).dispatchEvent(new Event('input'));
    }),
  zoom: (page) => page.evaluate(() => document.querySelector('.zoom button').click()),
};

/** Milliseconds that the page's thread works for each action, until the frame after it is drawn. */
async function timeActions(url) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
  const session = await page.context().newCDPSession(page);
  await session.send('Performance.enable', { timeDomain: 'threadTicks' });
  const worked = async () =>
    (await session.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'ThreadTime').value * 1000;
  const times = [];
  for (const act of Object.values(ACTIONS)) {
    const before = await worked();
    await act(page, url);
    await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
    times.push((await worked()) - before);
  }
  await page.close();
  return times;
}

const browser = await launchChromium();
console.log('| Tiles | Failures | Journal | `report` | `report --html` | File | Load | Search | Zoom |');
console.log(`|${'---|'.repeat(9)}`);
for (const [tiles, faults] of CASES) {
  const dir = folder('html');
  const file = join(dir, 'report.html');
  write(join(dir, 'tiles.txt'), `${[...makeSurvey(tiles).keys()].join('\n')}\n`);
  finish(dir, ...faults, join(repository, 'recipes/base.yaml'));
  const commands = [[], ['--html', file]].map((args) => {
    const { cpuSeconds, megabytes } = measure(dir, [...SPFLOW, 'report', ...args], { repeats: 2 });
    return show({ seconds: cpuSeconds, megabytes });
  });
  const runs = [await timeActions(pathToFileURL(file).href), await timeActions(pathToFileURL(file).href)];
  const times = runs[0].map((time, at) => `${Math.round(Math.min(time, runs[1][at]))} ms`);
  const [journal, page] = [join(dir, 'products/.spflow/journal.jsonl'), file].map(
    (path) => `${(statSync(path).size / 2 ** 20).toFixed(1)} MB`,
  );
  const { failed } = dataIn(readFileSync(file, 'utf8')).total;
  console.log(`| ${[tiles, failed, journal, ...commands, page, ...times].join(' | ')} |`);
  rmSync(dir, { recursive: true });
}
await browser.close();
