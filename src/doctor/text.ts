import { counted } from '../common/words.ts';
import type { Finding } from './types.ts';
import { oneLine } from '../common/wording.ts';

export function doctorText(findings: readonly Finding[]): string[] {
  const width = Math.max(...findings.map(({ check }) => check.length)) + 2;
  const count = (verdict: Finding['verdict']): number => findings.filter((one) => one.verdict === verdict).length;
  return [
    ...findings.flatMap(({ verdict, check, message, remedy }) => [
      `${verdict.padEnd(9)}${check.padEnd(width)}${oneLine(message)}`,
      ...(remedy ? [`${' '.repeat(9 + width)}-> ${oneLine(remedy)}`] : []),
    ]),
    '',
    `${counted(count('problem'), 'problem')}, ${counted(count('warning'), 'warning')}, ${count('unknown')} unknown.`,
  ];
}
