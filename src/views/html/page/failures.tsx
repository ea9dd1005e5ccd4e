import type { ComponentChildren, JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { counted, grouped, shortened, someOf } from '../../../common/words.ts';
import { describeBlocked } from '../../blocked.ts';
import type { ReasonRow } from '../../report/losses.ts';
import type { CardData, PageData } from '../types.ts';
import { type Filter, literal, onReason, searchOver, wordsOf } from './filter.ts';
import { Section, Sign, Table, timeOf, useMore } from './parts.tsx';

const REASONS_AT_FIRST = 6;
/** Of the cards that a link leads to, this many are open. */
const OPENED = 3;

interface Props {
  readonly data: PageData;
  readonly filter: Filter;
  setFilter(filter: Filter): void;
}

let lists = 0;

export function Failures({ data, filter, setFilter }: Props): JSX.Element {
  const { failures, warnings, reasons, total, blockers } = data;
  const cards = useMemo(() => [...failures, ...warnings], [data]);
  const search = useMemo(() => searchOver(cards, reasons), [data]);
  // Each filter gets cards of its own, so that one which was closed by hand is open again.
  const list = useMemo(() => lists++, [filter]);
  const [query, focus] = typeof filter === 'string' ? [filter] : ['', filter];
  const words = wordsOf(query);
  const found = focus ? cards.filter(focus.matches) : search(words);
  const tallies = (['failed', 'warned'] as const).flatMap((state) => {
    const count = (among: readonly CardData[]): number => among.filter((card) => card.state === state).length;
    return count(cards) > 0 ? `${grouped(count(found))} of ${grouped(count(cards))} ${state}` : [];
  });
  const unlisted = total.failed + blockers + total.warned - cards.length;
  return (
    <Section id="failures" title={total.warned > 0 ? 'Failures and warnings' : 'Failures'} note={noteOn(data)}>
      {reasons.length > 0 && <Reasons reasons={reasons} setFilter={setFilter} />}
      {cards.length > 0 && (
        <div class="controls">
          <input
            type="search"
            class="wide"
            placeholder="Search selectors, reasons, logs and what is blocked"
            aria-label="Search the failures"
            value={query}
            onInput={(event) => setFilter(event.currentTarget.value)}
          />
          {focus && (
            <button type="button" class="focus" title="Show all" onClick={() => setFilter('')}>
              × only those {focus.label}
            </button>
          )}
          <output class="note">
            {tallies.join(', ')}
            {unlisted > 0 && `; ${grouped(unlisted)} more are left out of this page, unless it is written with --all`}
          </output>
        </div>
      )}
      <Cards key={list} cards={found} scripts={data.scripts} words={words} opened={focus ? OPENED : 1} />
    </Section>
  );
}

function noteOn({ total: { failed, blocked, warned }, blockers, selectors }: PageData): string {
  const outside = blockers > 0 ? ` (by ${counted(blockers, 'failure')} outside the selection, shown here)` : '';
  const others = warned > 0 ? `, ${grouped(warned)} warned` : '';
  if (failed + blocked > 0)
    return `${counted(failed, 'instance')} failed, ${grouped(blocked)} blocked${outside}${others}`;
  const nothing = selectors.length > 0 ? 'Nothing in the selection has failed.' : 'Nothing has failed.';
  return warned > 0 ? `${nothing} ${counted(warned, 'instance')} warned.` : nothing;
}

interface CardsProps extends Pick<PageData, 'scripts'> {
  readonly cards: readonly CardData[];
  readonly words: readonly string[];
  readonly opened: number;
}

function Cards({ cards, scripts, words, opened }: CardsProps): JSX.Element {
  const [shown, more] = useMore(cards);
  const byTask = new Map(scripts);
  return (
    <>
      {shown.map((card, at) => (
        <Card key={card.instance} card={card} script={byTask.get(card.task)} words={words} isOpen={at < opened} />
      ))}
      {more}
    </>
  );
}

function Reasons({ reasons, setFilter }: Pick<Props, 'setFilter'> & { reasons: readonly ReasonRow[] }): JSX.Element {
  const [most, setMost] = useState(REASONS_AT_FIRST);
  const rows = reasons.slice(0, most).map((row, at) => [
    <button key="reason" type="button" class="link" onClick={() => setFilter(onReason(row, at))}>
      {row.reason}
    </button>,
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

interface CardProps {
  readonly card: CardData;
  readonly script: string | undefined;
  /** Those searched for, which are marked. */
  readonly words: readonly string[];
  readonly isOpen: boolean;
}

function Card({ card, script, words, isOpen }: CardProps): JSX.Element {
  const { instance, state, cause, message, line, at, attempt, host, log, shortfalls, reasons, lines, blocks } = card;
  const facts = {
    Verdict: message,
    Line: line && `${line.file}:${line.line}`,
    Command: line?.command,
    Short: shortfalls.join('\n'),
    Reasons: reasons.join('\n'),
    Blocks: blocks && describeBlocked(blocks, 30),
    Rerun: card.rerunWith,
    Waive: card.waiveWith,
    Ended: [at && timeOf(at), attempt && `attempt ${attempt}`, host && `on ${host}`].filter(Boolean).join(', '),
    Log: log && `${log}${lines.length > 0 ? '' : ' (empty, or not found from here)'}`,
  };
  const headline = reasons[0] ?? (state === 'warned' ? shortfalls[0] : undefined) ?? message;
  return (
    <details class={state === 'failed' ? 'card failure' : 'card warning'} open={isOpen}>
      <summary>
        <Sign state={state} /> <code>{marked(instance, words)}</code> <span class="cause">{cause ?? state}</span>{' '}
        <span class="message">{marked(shortened(headline, 200), words)}</span>
        {blocks && blocks.instances > 0 && <span class="note">blocks {grouped(blocks.instances)}</span>}
      </summary>
      <dl>
        {Object.entries(facts).map(
          ([label, text]) =>
            text && (
              <div key={label}>
                <dt>{label}</dt>
                <dd class={['Command', 'Rerun', 'Waive'].includes(label) ? 'command' : undefined}>
                  {marked(text, words)}
                </dd>
              </div>
            ),
        )}
      </dl>
      {lines.length > 0 && <pre>{marked(lines.join('\n'), words)}</pre>}
      {script && (
        <details class="script">
          <summary>Its script, as the recipe has it</summary>
          <div class="command">{script}</div>
        </details>
      )}
    </details>
  );
}

function marked(text: string, words: readonly string[]): ComponentChildren {
  if (words.length === 0) return text;
  const anyWord = new RegExp(`(${words.map(literal).join('|')})`, 'i');
  return text.split(anyWord).map((piece, at) => (at % 2 === 1 ? <mark key={at}>{piece}</mark> : piece));
}
