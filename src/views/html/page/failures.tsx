import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { counted, grouped, shortened, someOf } from '../../../common/words.ts';
import { describeBlocked } from '../../blocked.ts';
import type { ReasonRow } from '../../report/losses.ts';
import type { FailureData, PageData } from '../types.ts';
import { Section, Sign, Table, timeOf } from './parts.tsx';

const PAGE = 25;
const REASONS_AT_FIRST = 6;

interface Props {
  readonly data: PageData;
  readonly focus: Focus | undefined;
  setFocus(focus: Focus | undefined): void;
}

export function Failures({ data: { failures, reasons, total }, focus, setFocus }: Props): JSX.Element {
  const [query, setQuery] = useState('');
  const [most, setMost] = useState(PAGE);
  const searched = useMemo(() => failures.map((failure) => ({ failure, text: searchedText(failure) })), [failures]);
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const found = searched.filter(
    ({ failure, text }) => words.every((word) => text.includes(word)) && (focus?.matches(failure) ?? true),
  );
  const unlisted = total.failed - failures.length;
  const note =
    total.failed > 0
      ? `${counted(total.failed, 'instance')} failed, ${grouped(total.blocked)} blocked`
      : 'Nothing has failed.';
  const search = (text: string): void => {
    setQuery(text);
    setMost(PAGE);
  };
  return (
    <Section id="failures" title="Failures" note={note}>
      {reasons.length > 0 && <Reasons reasons={reasons} setFocus={setFocus} />}
      {failures.length > 0 && (
        <div class="controls">
          <input
            type="search"
            class="wide"
            placeholder="Search names, reasons, logs and what is blocked"
            aria-label="Search the failures"
            onInput={(event) => search(event.currentTarget.value)}
          />
          {focus && (
            <button type="button" class="focus" title="Show all failures" onClick={() => setFocus(undefined)}>
              × only those {focus.label}
            </button>
          )}
          <output class="note">
            {grouped(found.length)} of {grouped(failures.length)}
            {unlisted > 0 && `; ${grouped(unlisted)} more are left out of this page, unless it is written with --all`}
          </output>
        </div>
      )}
      {found.slice(0, most).map(({ failure }, at) => (
        <Details key={failure.instance} failure={failure} words={words} isOpen={at === 0} />
      ))}
      {found.length > most && (
        <button type="button" class="more" onClick={() => setMost(most + 4 * PAGE)}>
          Show {Math.min(4 * PAGE, found.length - most)} more
        </button>
      )}
    </Section>
  );
}

function Reasons({ reasons, setFocus }: Pick<Props, 'setFocus'> & { reasons: readonly ReasonRow[] }): JSX.Element {
  const [most, setMost] = useState(REASONS_AT_FIRST);
  const rows = reasons.slice(0, most).map((row) => [
    row.failed > 0 ? (
      <button key="reason" type="button" class="link" onClick={() => setFocus(onReason(row))}>
        {row.reason}
      </button>
    ) : (
      row.reason
    ),
    <code key="task">{row.task}</code>,
    row.failed > 0 && grouped(row.failed),
    row.warned > 0 && grouped(row.warned),
    someOf(row.units, 3),
  ]);
  return (
    <div class="reasons">
      <Table head={['Reason, the first of its alike lines', 'Task', 'Failed#', 'Warned#', 'Units']} rows={rows} />
      {reasons.length > most && (
        <button type="button" class="more" onClick={() => setMost(reasons.length)}>
          Show {counted(reasons.length - most, 'more reason')}
        </button>
      )}
    </div>
  );
}

function Details({ failure, words, isOpen }: { failure: FailureData; words: string[]; isOpen: boolean }): JSX.Element {
  const { instance, cause, message, at, attempt, host, log, shortfalls, reasons, lines, blocks } = failure;
  const facts = {
    Short: shortfalls.join('\n'),
    Reasons: reasons.join('\n'),
    Blocks: describeBlocked(blocks, 30),
    Waive: failure.waiveWith ?? '',
    Ended: [at && timeOf(at), attempt && `attempt ${attempt}`, host && `on ${host}`].filter(Boolean).join(', '),
    Log: log ? `${log}${lines.length > 0 ? '' : ' (empty, or not found from here)'}` : '',
  };
  return (
    <details class="failure" open={isOpen}>
      <summary>
        <Sign state="failed" /> <code>{marked(instance, words)}</code> <span class="cause">{cause}</span>{' '}
        <span class="message">{marked(shortened(reasons[0] ?? message, 200), words)}</span>
        {blocks.instances > 0 && <span class="note">blocks {grouped(blocks.instances)}</span>}
      </summary>
      <dl>
        {Object.entries({ Verdict: message, ...facts }).map(
          ([label, text]) =>
            text && (
              <div key={label}>
                <dt>{label}</dt>
                <dd>{marked(text, words)}</dd>
              </div>
            ),
        )}
      </dl>
      {lines.length > 0 && <pre>{marked(lines.join('\n'), words)}</pre>}
    </details>
  );
}

/** The log's path is left out, since a word in the workspace's name would match every failure. */
function searchedText(failure: FailureData): string {
  const { instance, kind, cause, message, host, shortfalls, reasons, lines, blocks } = failure;
  const blocked = [...Object.values(blocks.units).flat(), ...blocks.tasks];
  return [instance, kind, cause, message, host, ...shortfalls, ...reasons, ...lines, ...blocked]
    .join('\n')
    .toLowerCase();
}

function marked(text: string, words: readonly string[]): ComponentChildren {
  if (words.length === 0) return text;
  const anyWord = new RegExp(`(${words.map((word) => word.replace(/[^\w]/g, '\\$&')).join('|')})`, 'i');
  return text.split(anyWord).map((piece, at) => (at % 2 === 1 ? <mark key={at}>{piece}</mark> : piece));
}

/** The failures behind something that was picked elsewhere on the page. */
export interface Focus {
  readonly label: string;
  matches(failure: FailureData): boolean;
}

export function onTask(task: string): Focus {
  return { label: `of ${task}`, matches: (failure) => failure.task === task };
}

/** `detail` is the unit's, and names what blocks it even where that lies beyond a task of the whole campaign. */
export function onUnit(kind: string, id: string, detail: string): Focus {
  return {
    label: `that hold up ${kind} ${id}`,
    matches: (failure) =>
      (failure.kind === kind && failure.unit === id) ||
      detail === `by ${failure.task}${failure.unit && `[${failure.unit}]`}` ||
      Object.entries(failure.blocks.units).some(([blocked, ids]) => blocked === kind && ids.includes(id)),
  };
}

export function onReason({ task, reason, units }: ReasonRow): Focus {
  const ids = new Set(units);
  return {
    label: `of ${task} like “${reason}”`,
    matches: (failure) => failure.task === task && (ids.size === 0 || ids.has(failure.unit)),
  };
}
