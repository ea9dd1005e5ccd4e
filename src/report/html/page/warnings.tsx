import type { JSX } from 'preact';
import type { PageData } from '../types.ts';
import { Section, Table } from './parts.tsx';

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
