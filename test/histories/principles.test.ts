// Random histories of random campaigns. After every step, a run that exits 0 must leave what a run in an empty folder
// does, and nothing that spflow did not make may be gone. docs/architecture.md says how to run many.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { diceOf } from './dice.ts';
import { randomProject } from './project.ts';
import { backUpState, change, editInMidRun, kill, putOwnFile, STEPS } from './steps.ts';
import { addValues } from './values.ts';
import { World } from './world.ts';

const FIRST = Number(process.env.SPFLOW_TEST_FIRST_SEED ?? 1);
const COUNT = Number(process.env.SPFLOW_TEST_SEEDS ?? 40);
const STEPS_EACH = Number(process.env.SPFLOW_TEST_STEPS ?? 3);

async function live(world) {
  const { dice } = world;
  const opening = dice.pick([undefined, undefined, undefined, kill, editInMidRun, () => change(world, [putOwnFile])]);
  if (opening) {
    await opening(world);
    await world.runToTheEnd();
  } else {
    const { code, output } = await world.start([]).result;
    world.story.push(`run the first campaign: exit ${code}`);
    assert.equal(code, 0, output);
    world.rememberAsFresh(world.place, world.moment);
  }
  for (let step = 0; step < STEPS_EACH; step++) {
    backUpState(world);
    await dice.pick(STEPS)(world);
    await world.runToTheEnd();
  }
  if (!dice.chance(25)) return;
  const { code, output } = await world.start([]).result;
  assert.ok(code === 0 && !world.hasStartedTasks, `one more run did not find everything done:\n${output}`);
}

describe('a run that exits 0 equals a fresh one, and destroys nothing of the user’s', { concurrency: 2 }, () => {
  for (let seed = FIRST; seed < FIRST + COUNT; seed++) {
    test(`history ${seed}`, async () => {
      const dice = diceOf(seed);
      const world = new World(addValues(randomProject(dice), seed), dice);
      try {
        await live(world);
      } catch (error) {
        const story = world.story.map((line, index) => `${index + 1}. ${line}`);
        const again = `SPFLOW_TEST_FIRST_SEED=${seed} SPFLOW_TEST_SEEDS=1 repeats it. Its folder is kept: ${world.place.dir}`;
        const what = error instanceof assert.AssertionError ? error.message : error.stack;
        throw Object.assign(new Error(), { stack: [`History ${seed}:`, ...story, what, again].join('\n') });
      }
      await world.remove();
    });
  }
});
