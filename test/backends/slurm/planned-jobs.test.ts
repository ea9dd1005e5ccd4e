import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { fakeProgram } from '../../cli/support.ts';
import { items } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';

test('a dry-run shows the jobs that the run then submits', requires('slurm'), async (t) => {
  const backends = [{ name: 'cluster', type: 'slurm', mode: 'jobs', time: '30', cpus: 2, memory: '1G' }];
  const sized = (memory, timeout, rest) => ({ resources: { memory }, timeout, ...rest });
  const place = items(
    t,
    {
      first: sized('100M', '2m', { group: 'both' }),
      // Three replicas on two CPUs take two turns.
      second: sized('100M', '3m', { group: 'both', depends_on: ['first'], replicas: { count: 3 } }),
      alone: sized('300M', '4m', { depends_on: ['second'] }),
      last: sized('50M', undefined, { for_each: null, depends_on: ['alone'] }),
    },
    { top: { backends } },
  );
  const { stdout } = await place.ok('run', '--dry-run');
  assert.match(
    stdout,
    /^ +group both +2 +2 +300M +9m +first, second\n +alone +2 +1 +300M +5m\n +last +1 +1 +50M +the b/m,
  );
  const { allocations } = await place.json('run', '--dry-run');

  const sbatch = execFileSync('bash', ['-c', 'command -v sbatch'], { encoding: 'utf8' }).trim();
  fakeProgram(place, 'sbatch', `echo "$*" >> ${place.path('sent')}; exec ${sbatch} "$@"`);
  await place.ran();
  const essence = (words) => words.filter((word) => !/^(sbatch|--parsable|--comment|--output)/.test(word)).join(' ');
  assert.deepEqual(
    place
      .lines('sent')
      .map((line) => essence(line.split(' ')))
      .sort(),
    allocations.flatMap(({ command, jobs }) => Array(jobs).fill(essence(command))).sort(),
  );

  const again = await place.json('run', '--dry-run', '--force', 'last');
  assert.deepEqual(
    again.allocations.map(({ tasks, jobs }) => [tasks, jobs]),
    [[['last'], 1]],
  );
});
