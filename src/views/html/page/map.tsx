import { group } from 'd3-array';
import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { counted, grouped } from '../../../common/words.ts';
import type { DrawnState } from '../../counts.ts';
import type { KindData, UnitMap } from '../types.ts';
import { type Focus, type LinksToFailures, onUnit, onWarnedUnit } from './filter.ts';
import { MapCanvas } from './map-canvas.tsx';
import type { Unit } from './map-geometry.ts';
import { Section, Sign, STATES, StateCount, useWidth } from './parts.tsx';

export function Maps({ kinds, showFailures }: LinksToFailures & { kinds: readonly KindData[] }): JSX.Element {
  return (
    <>{kinds.map(({ name, map }) => map && <KindMap key={name} kind={name} map={map} showFailures={showFailures} />)}</>
  );
}

function KindMap({ kind, map, showFailures }: LinksToFailures & { kind: string; map: UnitMap }): JSX.Element {
  const { statuses, unplaced } = map;
  const [box, width] = useWidth();
  const [hidden, setHidden] = useState<readonly DrawnState[]>([]);
  const [picked, setPicked] = useState<Unit>();
  const [hovered, setHovered] = useState<Unit>();
  const [sought, setSought] = useState('');
  const byState = useMemo(() => group(map.units, (unit) => statuses[unit[3]]!.state), [map]);
  // Of units in one place the last is drawn on top, and is the one that the pointer finds.
  const units = useMemo(() => STATES.flatMap((state) => byState.get(state) ?? []), [byState]);
  const layers = useMemo(() => new Map([...byState].filter(([state]) => !hidden.includes(state))), [byState, hidden]);
  const ordered = [...byState].sort(([a], [b]) => STATES.indexOf(a) - STATES.indexOf(b));
  const toggle = (state: DrawnState): void =>
    setHidden(hidden.includes(state) ? hidden.filter((other) => other !== state) : [...hidden, state]);
  const seek = (typed: string): void => {
    const text = typed.trim().replace(`${kind}=`, '');
    setSought(typed);
    setHovered(undefined);
    setPicked(text ? (units.find(([id]) => id === text) ?? units.find(([id]) => id.startsWith(text))) : undefined);
  };
  const pick = (unit: Unit | undefined): void => {
    setSought('');
    setPicked(unit);
  };
  const shown = hovered ?? picked;
  const hint = sought.trim()
    ? `No ${kind} on the map begins with “${sought.trim()}”.`
    : 'Point at a unit or pick one. Ctrl and the wheel zoom.';
  return (
    <Section id={`map-${kind}`} title={`Map of ${kind} units`}>
      <div ref={box}>
        {units.length > 0 && (
          <>
            <div class="controls">
              {ordered.map(([state, { length }]) => (
                <button
                  key={state}
                  type="button"
                  class="toggle"
                  aria-pressed={!hidden.includes(state)}
                  onClick={() => toggle(state)}
                >
                  <StateCount state={state} count={length} />
                </button>
              ))}
              <input
                type="search"
                placeholder="Find by id"
                aria-label={`Find ${kind} units by id`}
                value={sought}
                onInput={(event) => seek(event.currentTarget.value)}
              />
            </div>
            {width > 0 && (
              <MapCanvas
                label={`Map of ${kind} units`}
                width={width}
                units={units}
                layers={layers}
                picked={picked}
                onPick={pick}
                axes={map.axes}
                onHover={setHovered}
              />
            )}
            <p class="reading" aria-live="polite">
              {shown ? <Reading kind={kind} map={map} unit={shown} showFailures={showFailures} /> : hint}
            </p>
          </>
        )}
        {unplaced.map(({ problem, count, ids }) => (
          <p key={problem} class="unplaced">
            {counted(count, 'unit')} left off the map ({ids.join(', ')}
            {count > ids.length && ', …'}): {problem}
          </p>
        ))}
      </div>
    </Section>
  );
}

function Reading({
  kind,
  map,
  unit,
  showFailures,
}: LinksToFailures & { kind: string; map: UnitMap; unit: Unit }): JSX.Element {
  const [id, x, y, status] = unit;
  const { state, done, total, task, detail, blocked_by } = map.statuses[status]!;
  const words = `${state}${task && ` at ${task}`}${detail && (state === 'blocked' ? ` ${detail}` : `: ${detail}`)}`;
  const isHeldUp = state === 'failed' || state === 'blocked';
  const focus = (): Focus => (isHeldUp ? onUnit(kind, id, blocked_by) : onWarnedUnit(kind, id));
  return (
    <>
      <Sign state={state} /> <b>{id}</b> {words} · {grouped(done)} of {grouped(total)} done · at {+x.toPrecision(7)},{' '}
      {+y.toPrecision(7)}{' '}
      {(isHeldUp || state === 'warned') && (
        // biome-ignore lint/a11y/useValidAnchor: it does lead to that section, and narrows it too
        <a href="#failures" onClick={() => showFailures(focus())}>
          Show why
        </a>
      )}
    </>
  );
}
