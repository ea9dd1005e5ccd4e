// usage: npm run bench [-- PART...]    Prints Markdown tables. Needs GNU time, make and ninja.
import * as bill from './bill.js';
import { isInstalled } from './measure.js';
import * as peers from './peers.js';
import * as wide from './wide.js';

const PARTS = { ...peers, ...wide, ...bill };
// The others take minutes, or need Snakemake or a Slurm cluster that may be loaded with steps.
const USUAL = ['startup', 'plan', 'resume', 'dispatch', 'cost'];

const chosen = process.argv.length > 2 ? process.argv.slice(2) : USUAL;
const unknown = chosen.filter((name) => !(name in PARTS));
const lacking = ['/usr/bin/time', 'make', 'ninja', ...chosen.filter((name) => name === 'snakemake')].filter(
  (program) => !isInstalled(program),
);
if (unknown.length + lacking.length > 0) {
  console.error(
    unknown.length > 0 ? `The parts are: ${Object.keys(PARTS).join(', ')}.` : `Install ${lacking.join(', ')} first.`,
  );
  process.exit(2);
}
if (chosen.some((name) => name in peers)) console.log('| Measure | spflow | Beside it | Ratio |\n|---|---|---|---|');
for (const name of chosen.filter((part) => part in peers)) await PARTS[name]();
for (const name of chosen.filter((part) => !(part in peers))) PARTS[name]();
