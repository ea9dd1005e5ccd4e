// On the harshest lab, as the limited user.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertEachRanOnce, campaign } from '../../recipes/shapepipe/support.ts';
import { numbers } from '../../support/campaign.ts';
import { requires } from '../../support/services.ts';
import { assertNothingRedone, EXCLUSIVE, killAtRandom, seeded } from '../support.ts';
import { ownLab, together } from './support.ts';

test('at a real site', { ...requires('slurm'), concurrency: true }, async (t) => {
  const lab = await ownLab(t);
  await together(t, {
    async 'the lab is as harsh as it says'() {
      const site = 'sinfo -V; id -nu; ulimit -n; ulimit -u; scontrol show config | grep -o "proctrack/.*"';
      assert.match(
        await lab.asUser('bash', '--norc', '-c', site),
        /^slurm\S* 24\.11\.\d+\nnobody\n1024\n512\nproctrack\/cgroup$/,
      );
      const { under } = lab.where;
      const look = () =>
        lab.asUser('test', '-e', `${under}/late`).then(
          () => 'seen',
          () => 'absent',
        );
      await look();
      await lab.slurm('touch', `${under}/late`);
      assert.equal(await look(), 'absent');
    },

    async 'the ShapePipe demo runs'(t) {
      const place = campaign(t, { fragments: ['slurm.yaml'], overlays: ['lab.yaml'], ...lab.where });
      place.write('lab.yaml', {
        workflow: { tasks: [{ name: 'tile_vignets', resources: { cpus: 6, memory: '8G' } }] },
      });
      assertEachRanOnce(await place.run());
      place.assertCatalogues();
      assert.deepEqual(await place.run(), []);
    },

    async 'an allocation’s campaign survives random kills of the driver, and nothing runs twice'(t) {
      const tiles = numbers(Number(process.env.SPFLOW_TEST_KILLS ?? 4));
      const place = await lab.survey(t, { cpus: 4 }, { tiles, overlay: { workflow: { setup: [EXCLUSIVE] } } });
      place.write('locks/.keep', '');
      const random = seeded(9);
      for (const _ of tiles) {
        const { code, output } = await killAtRandom(place, random, []);
        assert.ok(code === null || code === 0, output);
      }
      await place.completes();
      place.assertCatalogues(tiles);
      assertNothingRedone(place);
      assert.deepEqual(place.intermediates(), []);
    },
  });
});
