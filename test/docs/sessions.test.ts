import { describe, test } from 'node:test';
import { requires } from '../support/services.ts';
import { blocksOf, pages, read } from './pages.ts';
import { follow, needsSlurm } from './session.ts';

// test/backends/slurm/first-campaign.test.ts takes the steps that need a cluster.
describe('typed as written, a page prints what it shows', { concurrency: 2 }, () => {
  for (const page of pages.filter((one) => blocksOf(one).some(({ language }) => language === 'console'))) {
    test(page, read(page).includes('`python3`') ? requires('python') : {}, (t) => follow(t, page, needsSlurm));
  }
});
