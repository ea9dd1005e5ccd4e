import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { cleanLine } from '../../src/common/wording.ts';
import { LineSplitter, readLogLines, sflowPrefix } from '../../src/probes/log-lines.ts';
import { logged, logOf } from './support.ts';

function split(text, chunkSize, maxLength) {
  const lines = [];
  const bytes = Buffer.from(text);
  const splitter = new LineSplitter((line) => lines.push(line), maxLength);
  for (let at = 0; at < bytes.length; at += chunkSize) splitter.push(bytes.subarray(at, at + chunkSize));
  splitter.end();
  return lines;
}

const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 60, size: 'max' });
const chunkSizes = fc.integer({ min: 1, max: 9 });

test('lines do not depend on how the bytes arrive', () => {
  const property = fc.property(textOf('a', 'é', '🌌', '\r', '\n', '\r\n'), chunkSizes, (text, size) => {
    assert.deepEqual(split(`${text}end`, size), `${text}end`.split(/\r\n|\r|\n/));
  });
  fc.assert(property, { seed: 1 });
});

test('an over-long line comes in bounded pieces that lose nothing', () => {
  const property = fc.property(textOf('a', ' ', '🌌'), chunkSizes, (text, size) => {
    const pieces = split(text, size, 8);
    assert.ok(pieces.every((piece) => piece.length <= 8 && Buffer.from(piece).toString() === piece));
    assert.equal(pieces.join(''), text);
  });
  fc.assert(property, { seed: 1 });
  assert.deepEqual(split('loss 12345', 3, 8), ['loss', ' 12345']);
});

test('colours and trailing blanks are removed', () => {
  assert.equal(cleanLine('\x1b[1A\x1b[32m  ready\x1b[0m \t'), '  ready');
});

test("the prefix is sflow's, in local time", () => {
  assert.equal(
    sflowPrefix('a_0', new Date(2026, 0, 2, 3, 4, 5, 6)),
    '2026-01-02 03:04:05,006 - sflow.task.a_0 - INFO - ',
  );
});

test('a range holds one attempt, and a missing log holds nothing', async (t) => {
  const log = logOf(t, 'old', 'new - INFO - text');
  const lines = [];
  await readLogLines({ ...log, from: logged('old').length }, (line) => lines.push(line));
  await readLogLines({ ...log, path: `${log.path}.absent` }, (line) => lines.push(line));
  assert.deepEqual(lines, ['new - INFO - text']);
});
