import assert from 'node:assert/strict';
import { test } from 'node:test';
import { requires } from '../../support/services.ts';
import { until, workspace } from '../../support/workspace.ts';
import { browser, shows } from './support.ts';

const open = browser();

/**
 * Six tiles. `psf` fails on exposures e1 and e2, which both block tile 1.2, and loses CCD 2 on the six others. Two
 * chunks of tile 2.1 fail for different reasons, and tile 2.2 has a warning.
 */
const survey = {
  'tiles.csv': 'id,ra,dec\n1.1,0,-1.5\n1.2,0,8.5\n2.1,10,-1.5\n2.2,10,8.5\n2.10,5,-1.5\n2.11,5,8.5\n',
  ...Object.fromEntries(
    ['1.1', '2.1', '2.2', '2.10', '2.11'].map((tile) => [`${tile}.txt`, 'e3\ne4\ne5\ne6\ne7\ne8\n']),
  ),
  '1.2.txt': 'e1\ne2\n',
  'sflow.yaml': `
campaign:
  units:
    - { name: tile, file: tiles.csv, position: ["\${{ unit.ra }}", "\${{ unit.dec | float * 1 }}"] }
    - { name: exposure, of: tile, shared: true, file: "\${{ parent.id }}.txt" }
workflow:
  name: survey
  tasks:
    - name: psf
      for_each: exposure
      script:
        - touch ccd-0 ccd-1; echo "ERROR too few stars, \${{ unit.id[1] }}0" > psf.log
        - case \${{ unit.id }} in e1|e2) echo "ERROR no header" > psf.log; false ;; esac
      probes:
        completeness:
          floors: { ccds: { glob: "ccd-*", min: 3, warn: true } }
          part: '-(\\d)$'
          reasons: { logs: psf.log, patterns: [ERROR] }
    - name: fit
      for_each: tile
      depends_on: [psf]
      replicas: { count: 2 }
      env: { RA: "\${{ unit.ra }}" }
      script:
        - echo "chi2=$((RA + \${{ replica.index }}))"
        - '[[ \${{ unit.id }} != 2.1 ]] || exit $((3 + \${{ replica.index }}))'
      result: { chi2: 'chi2=(\\d+)' }
    - name: fold
      for_each: tile
      replicas: { count: 2 }
      script:
        - case \${{ unit.id }}/\${{ replica.index }} in 2.1/0) echo "ERROR singular"; exit 1 ;; 2.1/1) echo "ERROR diverged"; exit 1 ;; esac
        - echo n=\${{ 1 if unit.id == '2.2' else 2 }}
      result: { n: 'n=(\\d+)' }
      probes:
        completeness:
          require: { enough: { check: "\${{ result.n > 1 }}", warn: true } }
          reasons: { logs: "logs/fold_\${{ replica.index }}.log", patterns: [ERROR] }
`,
};

test('a survey with failures and warnings', requires('chromium'), async (t) => {
  const place = workspace(t, survey);
  await place.exits(1, 'run');
  const report = async (name, ...selectors) => {
    await place.ok('report', '--html', name, ...selectors);
    return open(t, place.path(name));
  };
  const page = await report('all.html');
  const search = page.getByLabel('Search the failures');
  const find = page.getByLabel('Find tile units by id');
  const lists = async (names, on = page) => {
    const listed = () => on.locator('.card > summary code').allTextContents();
    await until(async () => `${await listed()}` === `${names}`, `${names}, and not ${await listed()}`);
  };
  const OF_TILE = ['fit_0[2.1]', 'fit_1[2.1]', 'fold_0[2.1]', 'fold_1[2.1]'];
  const sorted = async () => (await page.locator('.card > summary code').allTextContents()).sort();

  await t.test('a lost part names its units, each of which leads to a warned card', async () => {
    const [{ units }] = await place.json('report', '--table', 'parts');
    await page.getByRole('button', { name: 'and 2 more' }).click();
    await until(async () => `${await page.locator('.parts a').allTextContents()}` === `${units}`);
    await page.locator('.parts a', { hasText: 'e8' }).click();
    await lists(['psf[e8]']);
    await shows(page, '.warning[open]', /ccds 2 of 3 \(missing 2\).*too few stars, 80/s);
  });

  await t.test('the search takes selectors, and the words of a reason', async () => {
    for (const [query, names] of [
      ['fit[2.1]', ['fit_0[2.1]', 'fit_1[2.1]']],
      ['tile=1.2', ['psf[e1]', 'psf[e2]']],
      ['fold_1[2.1]', ['fold_1[2.1]']],
      ['exposure=E3', ['psf[e3]']],
      ['tile=2.* warned', ['fold_0[2.2]', 'fold_1[2.2]']],
      ['few stars, 70', ['psf[e7]']],
      ['ERROR too few stars, 30', [3, 4, 5, 6, 7, 8].map((number) => `psf[e${number}]`)],
    ]) {
      await search.fill(query);
      await lists(names);
    }
    await shows(page, '#failures output', '0 of 6 failed, 6 of 8 warned');
  });

  await t.test("a reason's link lists only those that had it", async () => {
    await page.getByRole('button', { name: 'ERROR diverged' }).click();
    await lists(['fold_1[2.1]']);
  });

  await t.test('"Show why" and the search each lift the other, and a closed card opens again', async () => {
    await search.fill('fold_1 diverged');
    await find.fill('1.2');
    await page.getByRole('link', { name: 'Show why' }).click();
    await lists(['psf[e1]', 'psf[e2]']);
    assert.equal(await search.inputValue(), '');
    await page.locator('.card > summary').first().click();
    await until(async () => (await page.locator('.card[open]').count()) === 1);
    await page.getByRole('link', { name: 'Show why' }).click();
    await until(async () => (await page.locator('.card[open]').count()) === 2);
    await search.fill('fold_1 diverged');
    await lists(['fold_1[2.1]']);
    assert.equal(await page.locator('.focus').count(), 0);

    await find.fill('2.1');
    await page.getByRole('link', { name: 'Show why' }).click();
    await until(async () => `${await sorted()}` === `${OF_TILE}`);
    await find.fill('tile=2.2');
    await page.getByRole('link', { name: 'Show why' }).click();
    await lists(['fold_0[2.2]', 'fold_1[2.2]']);
  });

  await t.test("a card has the failing line, its command and the task's script", async () => {
    await search.fill('psf[e1]');
    await shows(page, '.failure[open] dl', /Linesflow\.yaml:13Commandcase .* no header/);
    await shows(page, '.failure[open] dd', "spflow shell 'psf[e1]' --rerun");
    await page.getByText('Its script').click();
    await shows(page, '.script[open]', 'touch ccd-0 ccd-1');
  });

  await t.test('the map names its axes, covers no unit and denies none that it shows', async () => {
    assert.deepEqual(await page.locator('.axis').allTextContents(), ['↑ unit.dec | float * 1', 'ra →']);
    const [zoom, map] = [await page.locator('.zoom').boundingBox(), await page.locator('.surface').boundingBox()];
    assert.ok(zoom.y + zoom.height <= map.y);
    await find.fill('1.1');
    await shows(page, '#map-tile .reading', '1.1 done');
    await page.locator('.surface').click({ position: { x: map.width / 2, y: map.height / 2 } });
    await shows(page, '#map-tile .reading', 'Point at a unit');
    await find.fill('9');
    await shows(page, '#map-tile .reading', 'No tile on the map begins with “9”');
  });

  await t.test('the results of each task can be sorted and searched', async () => {
    const rows = page.locator('#results tbody tr');
    await page.locator('#results .tab', { hasText: 'fit' }).click();
    await page.getByRole('button', { name: 'chi2' }).click();
    await shows(page, '#results tbody tr:nth-child(3)', /fit_0\[2\.10\] done.*5-1\.55$/);
    await page.getByRole('button', { name: 'chi2' }).click();
    await shows(page, '#results tbody tr:first-child', /fit_1\[2\.2\].*11$/);
    await page.getByLabel('Search the results').fill('blocked');
    await until(async () => (await rows.count()) === 2);
  });

  await t.test('says why it suggests no requests, and names the columns that a telephone hides', async () => {
    await shows(page, '#resources', /There is nothing to suggest: no |Better requests/);
    assert.equal(await page.locator('.unseen').count(), 0);
    await page.setViewportSize({ width: 360, height: 700 });
    const hint = page.locator('#resources .unseen');
    await shows(page, '#resources .unseen', /More to the right: .*Memory, Time/);
    await page.locator('#resources .scrolls').evaluate((box) => box.scrollBy(5000, 0));
    await until(async () => (await hint.textContent()) === '← More to the left');
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  });

  await t.test("a blocked tile's page has all that blocks it", async () => {
    const own = await report('blocked.html', 'tile=1.2');
    await shows(own, '.badge', 'blocked');
    await shows(own, '#failures .note', '0 instances failed, 2 blocked (by 2 failures outside the selection');
    await own.getByLabel('Find tile units by id').fill('1.2');
    await own.getByRole('link', { name: 'Show why' }).click();
    await shows(own, '.focus', 'tile 1.2');
    await lists(['psf[e1]', 'psf[e2]'], own);
  });

  await t.test("a finished tile's page has its own badge, and says how the rest stands", async () => {
    const own = await report('done.html', 'tile=1.1');
    await shows(own, '.badge.done', 'done');
    await shows(own, '.title', 'only tile=1.1 (the whole workflow: has failures)');
    await shows(own, '#failures', 'Nothing in the selection has failed.');
  });
});
