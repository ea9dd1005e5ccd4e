const POWERS = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];

/** The number that `16Gi`, `500m` or `1e3` stands for. Unlike in Slurm, a bare `G` is decimal. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, exponent, unit = ''] =
    /^\+?(\d+\.?\d*|\.\d+)(?:([eE][+-]?\d+)|([numkMGTPE]|[KMGTPE]i))?$/.exec(text) ?? [];
  if (digits === undefined) return undefined;
  if (exponent) return Number(digits + exponent);
  const power = POWERS.indexOf(unit.charAt(0).replace('K', 'k')) - POWERS.indexOf('');
  return unit.endsWith('i') ? Number(digits) * 1024 ** power : Number(`${digits}e${3 * power}`);
}
