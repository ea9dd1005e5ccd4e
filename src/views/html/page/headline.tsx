import type { JSX } from 'preact';
import { sum } from '../../../common/collections.ts';
import { formatCoreTime, formatSize } from '../../../common/quantities.ts';
import { counted, grouped } from '../../../common/words.ts';
import type { Counts } from '../../../plan/overview.ts';
import type { DrawnState } from '../../counts.ts';
import type { PageData } from '../types.ts';
import { Bar, Sign, StateCount, sharesOf, timeOf } from './parts.tsx';

type Badge = readonly [state: DrawnState, words: string];

const BADGES: Record<PageData['status']['state'], Badge> = {
  not_started: ['pending', 'not started'],
  queued: ['pending', 'queued'],
  running: ['running', 'running'],
  done: ['done', 'done'],
  failed: ['failed', 'has failures'],
  unfinished: ['pending', 'unfinished'],
  unknown: ['warned', 'its jobs could not be looked up'],
};

/** A selection is judged by its own instances. */
function badgeOf({ status, selectors, total }: PageData): Badge {
  if (selectors.length === 0) return BADGES[status.state];
  if (total.failed > 0) return BADGES.failed;
  if (total.running > 0) return BADGES.running;
  if (total.blocked > 0) return ['blocked', 'blocked'];
  if (total.pending === 0) return BADGES.done;
  return status.state === 'not_started' ? BADGES.not_started : BADGES.unfinished;
}

export function Headline({ data }: { data: PageData }): JSX.Element {
  const { workflow, status, selectors, total, kinds, tasks, past } = data;
  const [[state, words], [, whole]] = [badgeOf(data), BADGES[status.state]];
  const { products, bytes, estimated_bytes: estimated, held_by_failures: held } = status.temporary;
  return (
    <header>
      <div class="title">
        <h1>{workflow || 'A run that is starting'}</h1>
        <span class={`badge ${state}`}>
          <Sign state={state} /> {words}
        </span>
        <p class="note">
          as of {timeOf(data.writtenAt)}
          {selectors.length > 0 && (
            <>
              , only <code>{selectors.join(' ')}</code>
              {whole !== words && ` (the whole workflow: ${whole})`}
            </>
          )}
        </p>
        <nav aria-label="Sections">
          <a href="#failures">Failures</a>
          {data.waivers.length > 0 && <a href="#waivers">Waivers</a>}
          {data.losses.length > 0 && <a href="#losses">Losses</a>}
          {data.results.length > 0 && <a href="#results">Results</a>}
          <a href="#resources">Resources</a>
          <a href="#tasks">Tasks</a>
        </nav>
      </div>
      <div class="figures">
        <Progress label="Instances" counts={total} />
        {kinds.map(({ name, counts }) => (
          <Progress key={name} label={`${name} units`} counts={counts} />
        ))}
        <div class="figure">
          <h2>Core time reserved</h2>
          <p>
            <b>{formatCoreTime(sum(tasks.map((task) => task.core_seconds)))}</b>
          </p>
          <p class="note">by finished work</p>
        </div>
        {past.disk && (
          <div class="figure">
            <h2>Temporary now{selectors.length > 0 && ', in all'}</h2>
            <p>
              <b>{bytes > 0 ? formatSize(bytes) : counted(products, 'product')}</b>
            </p>
            {estimated > 0 && (
              <p class="note">{estimated < bytes && `${formatSize(estimated)} of it `}estimated from declared sizes</p>
            )}
            {held > 0 && <p class="note">{formatSize(held)} held by failures</p>}
          </div>
        )}
      </div>
    </header>
  );
}

function Progress({ label, counts }: { label: string; counts: Counts }): JSX.Element {
  return (
    <div class="figure progress">
      <h2>{label}</h2>
      <p>
        <b>{grouped(counts.done)}</b> of {grouped(counts.total)} done
      </p>
      <Bar counts={counts} />
      <p class="tallies">
        {sharesOf(counts).map(
          ([state, count]) => state !== 'done' && <StateCount key={state} state={state} count={count} />,
        )}
      </p>
    </div>
  );
}
