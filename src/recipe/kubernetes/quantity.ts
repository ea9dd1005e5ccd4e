const POWERS = 'kMGTPE';

/** The number that `16Gi`, `500m` or `1e3` stands for. Unlike in Slurm, a bare `G` is decimal. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, unit] = /^(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+)(m|[kMGTPE]|[KMGTPE]i)?$/.exec(text) ?? [];
  if (digits === undefined) return undefined;
  if (unit === undefined || unit === 'm') return Number(digits) / (unit ? 1000 : 1);
  return Number(digits) * (unit.endsWith('i') ? 1024 : 1000) ** (POWERS.indexOf(unit.charAt(0).replace('K', 'k')) + 1);
}
