// A reporter for Node's test runner that gives only the failures, briefly, so that a long run can end with them.
import { relative } from 'node:path';

const MOST_CHARACTERS = 2500;

export default async function* reportFailures(events) {
  for await (const { type, data } of events) {
    const error = type === 'test:fail' ? data.details.error : undefined;
    if (!error || error.failureType === 'subtestsFailed') continue;
    const text = String(error.cause?.stack ?? error.cause ?? error.message).slice(0, MOST_CHARACTERS);
    yield `✖ ${relative('.', data.file ?? '.')}: ${data.name}\n${text.replace(/^/gm, '    ')}\n`;
  }
}
