import assert from 'node:assert/strict';
import * as fs from 'node:fs';
import { test } from 'node:test';
import { fileURLToPath } from 'node:url';
import { pipeline } from '../inspect/support.ts';
import { survey } from '../support/campaign.ts';

const list = (value) => [value ?? []].flat();

/** Holds the crate to each MUST of RO-Crate 1.1, Workflow RO-Crate 1.0, and Process and Workflow Run Crate 0.5. */
function readCrate(place, dir) {
  const { '@context': context, '@graph': entities } = JSON.parse(place.read(`${dir}/ro-crate-metadata.json`));
  const byId = new Map(entities.map((entity) => [entity['@id'], entity]));
  const follow = (links) =>
    list(links).map((link) => byId.get(link['@id']) ?? assert.fail(`nothing is ${link['@id']}`));
  const ofType = (type) => entities.filter((entity) => list(entity['@type']).includes(type));
  assert.equal(context[0], 'https://w3id.org/ro/crate/1.1/context');
  assert.equal(byId.size, entities.length);
  for (const entity of entities) {
    assert.ok(entity['@type'] && !/[\s[\]]/.test(entity['@id']), entity['@id']);
    for (const value of Object.values(entity)
      .flat()
      .filter((one) => typeof one === 'object')) {
      assert.deepEqual(Object.keys(value), ['@id']);
      if (!value['@id'].startsWith('http')) follow(value);
    }
  }
  const descriptor = byId.get('ro-crate-metadata.json');
  assert.equal(descriptor.conformsTo[0]['@id'], 'https://w3id.org/ro/crate/1.1');
  const [root] = follow(descriptor.about);
  assert.deepEqual([root['@id'], root['@type']], ['./', 'Dataset']);
  assert.ok(root.name && root.description && root.license && Date.parse(root.datePublished));
  const profiles = follow(root.conformsTo).filter((profile) => profile['@type'] === 'CreativeWork');
  for (const profile of ['ro/wfrun/process/0.5', 'ro/wfrun/workflow/0.5', 'workflowhub/workflow-ro-crate/1.0'])
    assert.ok(profiles.includes(byId.get(`https://w3id.org/${profile}`)));
  const parts = follow(root.hasPart);
  for (const data of [...ofType('File'), ...ofType('Dataset')].filter((one) => one !== root)) {
    const id = data['@id'];
    assert.ok(
      parts.includes(data) && fs.existsSync(id.startsWith('file:') ? fileURLToPath(id) : place.path(dir, id)),
      id,
    );
  }
  const [workflow] = follow(root.mainEntity);
  assert.deepEqual(workflow['@type'], ['File', 'SoftwareSourceCode', 'ComputationalWorkflow']);
  assert.equal(follow(workflow.programmingLanguage)[0]['@type'], 'ComputerLanguage');
  for (const slot of follow([...workflow.input, ...workflow.output]))
    assert.ok(slot['@type'] === 'FormalParameter' && slot.additionalType && slot.name);
  const actions = ofType('CreateAction');
  for (const action of actions) {
    assert.ok(follow(root.mentions).includes(action) && follow(action.instrument).length === 1);
    assert.ok(!action.error || action.actionStatus['@id'].endsWith('FailedActionStatus'));
  }
  const run = actions.find(({ instrument }) => instrument['@id'] === workflow['@id']);
  const names = (links) => follow(links).map(({ name }) => name);
  return { run, names, action: (name) => actions.find((one) => one.name === name) };
}

test('the crate meets its profile, and links what each instance read to what another made', async (t) => {
  const place = survey(t, { name: 'my work #1' });
  await place.ran();
  await place.ok('report', '--crate', 'crate');
  const { run, names, action } = readCrate(place, 'crate');
  assert.match(run.actionStatus['@id'], /CompletedActionStatus/);
  assert.deepEqual(names(run.result), ['1.txt', '2.txt']);
  assert.deepEqual(names(run.object), ['tiles.txt', 'fit.ini', 'CHUNKS', 'OBJECTS', 'PSF_MODEL']);
  assert.deepEqual(action('fit_0[1]').object.at(-1), action('stamps[1]').result[0]);
  assert.match((await place.ok('run', '-f', 'crate/workflow.yaml')).output, /nothing to run/);

  place.fault('stamps[3]');
  place.list(1, 2, 3);
  await place.ranExiting(1, '-f', 'sflow.yaml');
  await place.ok('report', '--crate', 'crate');
  const failed = readCrate(place, 'crate');
  for (const one of [failed.run, failed.action('stamps[3]')])
    assert.match(one.actionStatus['@id'], /FailedActionStatus/);
  await place.ok('report', '--crate', 'one', 'catalogue[2]');
  assert.deepEqual(
    ['psf[e1]', 'psf[e2]'].map((name) => !!readCrate(place, 'one').action(name)),
    [false, true],
  );

  place.write('mine/README.md', 'mine');
  assert.match((await place.exits(2, 'report', '--crate', 'mine')).stderr, /README\.md that spflow did not write/);
});

test('the crate holds no secret', async (t) => {
  const variables = { PIN: { value: 'open-sesame', secret: true }, API_TOKEN: 'abc', LICENCE: 'none' };
  const script = [
    ': ${{ PIN | upper }} ${{ API_TOKEN }} ${{ LICENCE }} --password=swordfish ${{ env.MY_SECRET }} TOKEN=$API_TOKEN',
    'touch fit.txt',
  ];
  const fit = { script, env: { DB_PASSWORD: 'qq1', URL: 'https://me:letmein@host/x' }, products: { fit: 'fit.txt' } };
  const place = pipeline(t, { fit, top: { variables }, env: { MY_SECRET: 'from-the-shell' } });
  await place.ran('--set', 'LICENCE=Zk39xPq81LmW');
  await place.ok('report', '--crate', 'crate', '--set', 'LICENCE=Zk39xPq81LmW');
  readCrate(place, 'crate');
  for (const name of place.filesIn('crate'))
    assert.doesNotMatch(place.read(`crate/${name}`), /sesame|\babc\b|swordfish|from-the-shell|qq1|letmein|Zk39x/i);
  assert.match(place.read('crate/workflow.yaml'), /TOKEN=\$API_TOKEN/);
});
