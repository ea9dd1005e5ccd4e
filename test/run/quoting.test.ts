import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRan, items } from '../support/campaign.ts';

const WORD = '${{ unit.note | args }}';
const campaign = { units: [{ name: 'item', file: 'items.csv', dir: 'run/${{ unit.id }}' }] };
const tasksOf = (scripts) => Object.fromEntries(Object.entries(scripts).map(([name, script]) => [name, { script }]));
const NOTE = "it's $(touch ran) `touch ran`";
const files = { 'items.csv': `id,note\nodd,${NOTE}\nplain,word\n` };

test("a quoted cell inside the script's own quotes is refused where it would run", async (t) => {
  const scripts = {
    double: `echo "note: ${WORD}"`,
    single: `echo 'note: ${WORD}'`,
    ticks: `echo \`echo ${WORD}\``,
    here: ['cat <<END', WORD, 'END'],
    loop: '{% for word in [unit.note] | map("quote") %}echo "${{ word }}"{% endfor %}',
  };
  const place = items(t, tasksOf(scripts), { files, campaign });
  assertRan(await place.ranExiting(1), ...Object.keys(scripts).map((name) => `${name}[plain]`));
  assert.match(place.output, /stands inside double quotes/);
  assert.equal(place.exists('run/odd/ran'), false);
});

test('a quoted cell stays whole wherever bash reads it as a word', async (t) => {
  const scripts = {
    nested: `echo "$(echo ${WORD})" > nested`,
    comment: ["# it's a comment", `echo ${WORD} > comment # "`],
    after: ['cat <<END', `it's "`, 'END', `echo ${WORD} > after`],
    within: ['cat > within <<END', `$(echo ${WORD})`, 'END'],
    shift: ['n=1; echo $((n << n)) "$#" \\" \'"\'', `cat <<< ${WORD} > shift`],
    twice: 'bash -c ${{ ("echo " ~ (unit.note | quote)) | quote }} > twice',
    cases: `case a in a) echo ${WORD} > cases ;; esac`,
  };
  const place = items(t, tasksOf(scripts), { files, campaign });
  await place.ran();
  for (const name of Object.keys(scripts)) assert.equal(place.read(`run/odd/${name}`), `${NOTE}\n`, name);
});
