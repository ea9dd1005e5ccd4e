import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { after } from 'node:test';
import { pathToFileURL } from 'node:url';

const QUIET = ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((what) => `--disable-${what}`);

export async function launchChromium() {
  const { chromium } = await import('playwright-core');
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim();
  return chromium.launch({ executablePath, args: [...QUIET, '--no-first-run'] });
}

/** Gives a function that opens a file offline, and fails the test if the page errs, breaks its policy or asks for anything. */
export function browser() {
  let launched = null;
  after(async () => (await launched)?.close());
  return async (t, file, options = {}) => {
    launched ??= launchChromium();
    const page = await (await launched).newPage({ offline: true, viewport: { width: 1400, height: 1000 }, ...options });
    const url = pathToFileURL(file).href;
    const troubles = [];
    page.setDefaultTimeout(90_000);
    page.on('pageerror', (error) => troubles.push(error.message));
    page.on('console', (message) => message.type() === 'error' && troubles.push(message.text()));
    page.on('request', (request) => request.url() !== url && troubles.push(request.url()));
    t.after(async () => {
      await page.close();
      assert.deepEqual(troubles, []);
    });
    await page.goto(url);
    return page;
  };
}

/** Waits until the element's text matches. */
export function shows(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

export function dataIn(html) {
  return JSON.parse(/id="data">(.*)<\/script>/.exec(html)[1]);
}

/** What `report --html` puts in its page. */
export async function dataOf(place, ...args) {
  return dataIn((await place.ok('report', '--html', '-', ...args)).stdout);
}

/** Four plots on a square and one with no place. `soil[s2]` fails and blocks plots c and d; `soil[s1]` loses part 2. */
export const field = (position = ['${{ unit.east }}', '${{ unit.north | int * STEP }}']) => ({
  'plots.csv': 'id,east,north\na,0,0\nb,10,0\nc,0,1\nd,10,1\ne,unknown,1\n',
  ...Object.fromEntries([...'abcde'].map((plot) => [`${plot}.txt`, 'cd'.includes(plot) ? 's2\n' : 's1\n'])),
  'sflow.yaml': {
    variables: { STEP: 10 },
    campaign: {
      disk_budget: '1G',
      units: [
        { name: 'plot', file: 'plots.csv', position },
        { name: 'sample', of: 'plot', file: '${{ parent.id }}.txt' },
      ],
    },
    workflow: {
      name: 'field',
      tasks: [
        {
          name: 'soil',
          for_each: 'sample',
          resources: { memory: '64M' },
          timeout: '10m',
          script: [
            'mkdir cores; head -c 100000 /dev/urandom > cores/core-1.txt; touch cores/core-0.txt',
            'if [ ${{ unit.id }} = s2 ]; then echo "augering"; echo "ERROR: hit bedrock"; exit 3; fi',
          ],
          products: { cores: { path: 'cores', temporary: true, size: '1M' } },
          probes: {
            completeness: {
              floors: { cores: { glob: 'cores/*', min: 3, warn: true } },
              part: '-(\\d+)\\.txt$',
              reasons: { logs: 'logs/*.log', patterns: ['ERROR'] },
            },
          },
        },
        {
          name: 'sow',
          for_each: 'plot',
          depends_on: ['soil'],
          script: ['if [ ${{ unit.id }} = b ]; then echo "the crows ate it"; exit 1; fi'],
        },
        { name: 'harvest', depends_on: ['soil', 'sow'], script: ['true'] },
      ],
    },
  },
});
