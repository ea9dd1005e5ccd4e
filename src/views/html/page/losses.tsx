import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import { counted, grouped, inNaturalOrder, percent } from '../../../common/words.ts';
import type { LossRow } from '../../report/losses.ts';
import type { PageData } from '../types.ts';
import { type LinksToFailures, onLoss } from './filter.ts';
import { Section, Table, timeOf } from './parts.tsx';

const MOST_PARTS = 60;
const UNITS_AT_FIRST = 4;

export function Losses({
  data: { losses, parts },
  showFailures,
}: LinksToFailures & { data: PageData }): JSX.Element | null {
  if (losses.length === 0) return null;
  const short = losses.filter(({ lost }) => lost > 0);
  const note =
    short.length > 0
      ? `among instances that succeeded; ${grouped(losses.length - short.length)} of ${counted(losses.length, 'floor')} lost nothing`
      : 'Every instance that succeeded met all its floors.';
  const rows = short.map((row) => [
    <code key="task">{row.task}</code>,
    row.floor,
    grouped(row.expected),
    grouped(row.lost),
    percent(row.loss_rate),
    `${grouped(row.short)} of ${grouped(row.instances)}`,
  ]);
  return (
    <Section id="losses" title="Loss per part" note={note}>
      {short.length > 0 && (
        <Table head={['Task', 'Floor', 'Expected#', 'Lost#', 'Rate#', 'Instances short#']} rows={rows} />
      )}
      {short.map((loss) => (
        <Parts
          key={`${loss.task} ${loss.floor}`}
          loss={loss}
          showFailures={showFailures}
          parts={parts.filter(({ task, floor }) => task === loss.task && floor === loss.floor)}
        />
      ))}
    </Section>
  );
}

/** `parts` come with the most often lost first. */
function Parts({
  loss,
  parts,
  showFailures,
}: LinksToFailures & { loss: LossRow; parts: PageData['parts'] }): JSX.Element | null {
  const [worst] = parts;
  if (!worst) return null;
  const shown = parts.slice(0, MOST_PARTS).sort((a, b) => inNaturalOrder(a.part, b.part));
  return (
    <figure>
      <figcaption>
        Instances of <code>{loss.task}</code> that lack each part of {loss.floor}
        {parts.length > shown.length && `: the ${MOST_PARTS} parts most often lost`}
      </figcaption>
      <ul class="parts">
        {shown.map((row) => (
          <li key={row.part}>
            <code title={row.part}>{row.part}</code>
            <span class="gauge warned">
              <span style={{ width: `${(100 * row.lost) / worst.lost}%` }} />
            </span>
            <span>
              {grouped(row.lost)} <span class="note">({percent(row.loss_rate)})</span>
            </span>
            <Units row={row} showFailures={showFailures} />
          </li>
        ))}
      </ul>
    </figure>
  );
}

/** Those that lost the part, each a link to its card. */
function Units({ row, showFailures }: LinksToFailures & { row: PageData['parts'][number] }): JSX.Element {
  const [most, setMost] = useState(UNITS_AT_FIRST);
  const { units, unitCount } = row;
  const shown = units.slice(0, most);
  const rest = `and ${grouped(unitCount - shown.length)} more`;
  return (
    <span class="units">
      {shown.map((unit) => (
        // biome-ignore lint/a11y/useValidAnchor: it does lead to that section, and narrows it too
        <a key={unit} href="#failures" onClick={() => showFailures(onLoss(row, unit))}>
          {unit}
        </a>
      ))}
      {units.length > most ? (
        <button type="button" class="link" onClick={() => setMost(units.length)}>
          {rest}
        </button>
      ) : (
        unitCount > units.length && <span class="note">{rest}, which --all lists</span>
      )}
    </span>
  );
}

export function Checks({ data: { checks } }: { data: PageData }): JSX.Element | null {
  if (checks.length === 0) return null;
  const rows = checks.map(({ instance, check, expression, values }) => [
    <code key="instance">{instance}</code>,
    check,
    <code key="expression">{expression}</code>,
    values,
  ]);
  return (
    <Section id="checks" title="Checks that were not met" note="among instances that succeeded">
      <Table head={['Instance', 'Check', 'Expression', 'Values']} rows={rows} />
    </Section>
  );
}

export function Waivers({ data: { waivers } }: { data: PageData }): JSX.Element | null {
  if (waivers.length === 0) return null;
  const rows = waivers.map(({ instance, shortfall, reason, at }) => [
    <code key="instance">{instance}</code>,
    shortfall,
    reason,
    timeOf(Date.parse(at)),
  ]);
  return (
    <Section id="waivers" title="Waivers" note="these instances count as done although they fall short">
      <Table head={['Instance', 'Shortfall', 'Reason', 'Waived']} rows={rows} />
    </Section>
  );
}
