import { stringify } from 'csv-stringify/sync';

const NUMBER = /^[+-](\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** No cell becomes a formula, even where a spreadsheet splits at semicolons. A number with a sign stays one. */
export function csvText(rows: readonly (readonly unknown[])[]): string {
  const cell = (value: string | number): { value: string } | string =>
    NUMBER.test(`${value}`) ? Object.assign({ value: `${value}` }, { escape_formulas: false }) : `${value}`;
  return stringify(rows as unknown[][], {
    cast: { string: cell, number: cell },
    escape_formulas: true,
    quoted_match: ';',
  });
}
