import type { ComponentChildren, JSX } from 'preact';
import { grouped, shortened } from '../../../common/words.ts';
import { describeBlocked } from '../../blocked.ts';
import type { CardData } from '../types.ts';
import { literal } from './filter.ts';
import { Sign, timeOf } from './parts.tsx';

interface Props {
  readonly card: CardData;
  readonly script: string | undefined;
  /** Those searched for, which are marked. */
  readonly words: readonly string[];
  readonly isOpen: boolean;
}

export function Card({ card, script, words, isOpen }: Props): JSX.Element {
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
