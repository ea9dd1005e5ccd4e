import type { JSX } from 'preact';
import type { PageData } from '../types.ts';
import { Section, Table, timeOf } from './parts.tsx';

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
