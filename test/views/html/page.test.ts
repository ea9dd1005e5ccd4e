import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { until, workspace } from '../../support/workspace.ts';
import { browser, field, shows } from './support.ts';

const open = browser();

async function report(t, place, args = [], options = {}) {
  await place.ok('report', '--html', 'report.html', ...args);
  return open(t, place.path('report.html'), options);
}

test('a campaign with failures', requires('chromium'), async (t) => {
  const place = workspace(t, field());
  await place.exits(1, 'run');
  place.remove('sflow.yaml');
  const page = await report(t, place);
  const listed = () => page.locator('.failure summary code').allTextContents();

  await t.test('has its counts, graph, charts, losses and requests, from the state alone', async () => {
    await shows(page, '.badge', 'has failures');
    await shows(page, '.figure', /Instances3 of 8 done.*1 warned.*3 blocked.*2 failed/);
    assert.deepEqual(await page.locator('.box.failed title').allTextContents(), [
      'soil: 1 warned, 1 failed',
      'sow: 2 done, 2 blocked, 1 failed',
    ]);
    assert.equal(await page.locator('.box.blocked').count(), 1);
    assert.equal(await page.locator('.arrow').count(), 2, 'the arrow from soil to harvest is implied');
    await shows(page, '#timeline .reading', '5 attempts in 1 run, of which 2 failed');
    await shows(page, '#disk .budget', 'budget 1G');
    await shows(page, '#losses .parts li', /^21 \(100.0%\)/);
    await shows(page, '#resources tr', /soil.*64M.*of 10m/);
  });

  await t.test('finds failures by log text, by what they block, by task and by reason', async () => {
    const search = page.getByLabel('Search the failures');
    await search.fill('CROWS ate');
    await shows(page, '#failures output', '1 of 2');
    assert.deepEqual(await listed(), ['sow[b]']);
    assert.deepEqual(await page.locator('.failure pre mark').allTextContents(), ['crows', 'ate']);
    await search.fill('(.*');
    await shows(page, '#failures output', '0 of 2');
    await search.fill('harvest');
    await shows(page, '#failures output', '2 of 2');
    await page.locator('#graph a', { hasText: 'sow' }).click();
    await shows(page, '.focus', 'of sow');
    assert.deepEqual(await listed(), ['sow[b]']);
    await page.getByRole('button', { name: 'ERROR: hit bedrock' }).click();
    await shows(
      page,
      '.failure[open]',
      /soil\[s2\].*3 instances, and with them plot c, d; task harvest.*augering\nERROR: hit bedrock/s,
    );
    await page.locator('.focus').click();
    await shows(page, '#failures output', '2 of 2');
  });

  await t.test('draws each unit in its place and state, and names it by pointer, keys or id', async () => {
    await shows(page, '.unplaced', '1 unit left off the map (e): x is "unknown", which is not a number');
    const colourOfPicked = () =>
      page.evaluate(() => {
        const canvas = document.querySelector('canvas');
        const [ring, frame] = [document.querySelector('.ring'), canvas].map((one) => one.getBoundingClientRect());
        const at = [ring.left + 6 - frame.left, ring.top + 6 - frame.top];
        const [r, g, b] = canvas.getContext('2d').getImageData(...at, 1, 1).data;
        const hex = `#${[r, g, b].map((value) => value.toString(16).padStart(2, '0')).join('')}`;
        return ['done', 'failed', 'blocked'].find(
          (state) => getComputedStyle(canvas).getPropertyValue(`--${state}`) === hex,
        );
      });
    const reading = '#map-plot .reading';
    await page.getByLabel('Find plot units by id').fill('a');
    await shows(page, reading, 'a done · 1 of 1 done · at 0, 0');
    assert.equal(await colourOfPicked(), 'done');
    const first = await page.locator('.ring').boundingBox();
    await page.locator('.surface').press('ArrowRight');
    await shows(page, reading, 'b failed at sow: exit code 1');
    assert.equal(await colourOfPicked(), 'failed');
    await page.locator('.surface').press('ArrowUp');
    await shows(page, reading, 'd blocked at sow by soil[s2] · 0 of 1 done · at 10, 10');
    await page.emulateMedia({ colorScheme: 'dark' });
    await until(async () => (await colourOfPicked()) === 'blocked');
    await page.getByRole('button', { name: '2 blocked' }).click();
    await until(async () => (await colourOfPicked()) === undefined);

    await page.mouse.move(first.x + first.width / 2, first.y + first.height / 2);
    await shows(page, reading, 'a done');
    await page.locator('.surface').press('+');
    await until(async () => (await page.locator('.ring').boundingBox()).width > 1.5 * first.width);
    await page.getByRole('link', { name: 'Show why' }).click();
    await shows(page, '.focus', 'that hold up plot d');
    assert.deepEqual(await listed(), ['soil[s2]']);
  });

  await t.test('reads a chart by keys, and fits a telephone', async () => {
    await page.getByRole('slider', { name: 'Temporary disk' }).press('End');
    await shows(page, '#disk .reading', /in 2 products, with a budget of 1G/);
    await page.setViewportSize({ width: 360, height: 700 });
    await until(() => page.evaluate(() => document.querySelector('.chart').clientWidth < 360));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });
});

test('markup in logs, names and columns stays text', requires('chromium'), async (t) => {
  const markup = '</script></title><!--<script><img src=x onerror="document.title=1"> &amp; $& \u2028.';
  const place = workspace(t, {
    'said.txt': `ERROR ${markup}\n\x1b[31mred \x07\n`,
    'items.tsv': `id\tx\na\t<img src=x>\nb\t1\n`,
    'sflow.yaml': {
      campaign: { state_dir: '<b>state', units: [{ name: 'item', file: 'items.tsv', position: ['${{ unit.x }}', 0] }] },
      workflow: {
        name: '<img src=x onerror=alert(1)>',
        tasks: [
          {
            name: 'say',
            for_each: 'item',
            script: ['cat ../../said.txt; exit 1'],
            probes: {
              completeness: {
                floors: { '<i>': { glob: '*.out', min: 1 } },
                reasons: { logs: 'logs/*.log', patterns: ['ERROR'] },
              },
            },
          },
        ],
      },
    },
  });
  await place.exits(1, 'run');
  const page = await report(t, place);
  assert.equal(await page.locator('.failure pre').first().textContent(), `ERROR ${markup}\nred \\x07`);
  assert.equal(await page.title(), '<img src=x onerror=alert(1)> · spflow report');
  await shows(page, '.unplaced', 'x is "<img src=x>"');
  await shows(page, 'footer', '<b>state');
  await page.getByLabel('Search the failures').fill('<img');
  await shows(page, 'mark', '<img');
  assert.equal(await page.locator('img, i, footer b').count(), 0);
  assert.equal(await page.locator('script').count(), 2);
  assert.match(
    await page.locator('meta[http-equiv]').getAttribute('content'),
    /^default-src 'none'; script-src 'sha256-/,
  );
});

test('a campaign that has not started, and a selection of it', requires('chromium'), async (t) => {
  const place = workspace(t, field());
  const page = await report(t, place, ['plot=a', '-f', 'sflow.yaml']);
  await shows(page, '.badge', 'not started');
  await shows(page, '.title', 'only plot=a');
  await shows(page, '#timeline', 'Nothing has run yet');
  await shows(page, '#map-plot .toggle', '1 pending');
  assert.equal(await page.locator('.box title').last().textContent(), 'harvest: not selected');
  assert.ok(!place.exists('.spflow'));
});

test('a plain recipe while it runs, with a service', requires('chromium'), async (t) => {
  const place = workspace(t, {
    'sflow.yaml': {
      workflow: {
        name: 'serve',
        tasks: [
          {
            name: 'server',
            script: ['echo ready; sleep 600'],
            probes: { readiness: { log_watch: { regex_pattern: 'ready' } } },
          },
          { name: 'client', depends_on: ['server'], script: ['touch ${{ workspace.dir }}/began; sleep 600'] },
        ],
      },
    },
  });
  place.start('run');
  await until(() => place.exists('began'));
  const page = await report(t, place);
  await shows(page, '.badge', 'running');
  await shows(page, '.box.running', 'client');
  await page.getByRole('slider', { name: 'Timeline' }).press('End');
  await shows(page, '#timeline .reading', /server [\d.]+, client [\d.]+/);
  assert.equal(await page.locator('#disk, canvas, #losses').count(), 0);
});

test('a waiver and an unmet check have their tables, and waiving adds no attempt', requires('chromium'), async (t) => {
  const require = { many: '${{ result.n > 5 }}' };
  const fit = { script: ['echo n=3'], result: { n: 'n=(.)' }, probes: { completeness: { require } } };
  const place = workspace(t, { 'sflow.yaml': { campaign: {}, workflow: { name: 'w', tasks: { fit } } } });
  await place.exits(1, 'run');
  await shows(await report(t, place), '.failure dd', 'spflow waive fit --reason TEXT');
  await place.ok('waive', 'fit', '--reason', '<b>few</b> stars');
  const page = await report(t, place);
  await shows(page, '#waivers tr', /fit.*check many is not met.*<b>few<\/b> stars/);
  await shows(page, '#checks tr', /many.*result.n > 5.*result.n = 3/);
  await shows(page, '#timeline .reading', '1 attempt in 1 run');
});
