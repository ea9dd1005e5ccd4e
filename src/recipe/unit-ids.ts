import { joined } from './kind-graph.ts';
import type { UnitKind } from './types.ts';

const SAFE = /^\w[\w.+-]*$/;
/** Common letters that are no ASCII letter with an accent. */
const SPELLINGS = new Map(
  Object.entries({
    ß: 'ss',
    æ: 'ae',
    Æ: 'AE',
    œ: 'oe',
    Œ: 'OE',
    ø: 'o',
    Ø: 'O',
    ł: 'l',
    Ł: 'L',
    đ: 'd',
    Đ: 'D',
    ı: 'i',
    μ: 'u',
  }),
);

/** An id names a folder and stands in scripts without quotes. A name must always give the same one, or work is redone. */
export function safeId(name: string): string {
  if (SAFE.test(name)) return name;
  const ascii = name
    .normalize('NFKD')
    .replace(/(?<=[A-Za-z])\p{M}+/gu, '')
    .normalize('NFC')
    .replace(
      /(?!\w)[\p{L}\p{M}\p{N}]/gu,
      (letter) => SPELLINGS.get(letter) ?? `u${letter.codePointAt(0)?.toString(16)}`,
    )
    .replace(/[^\w.+-]+/g, '_');
  return SAFE.test(ascii) ? ascii : `_${ascii}`;
}

/** What the kind's `id` pattern picks out of a name. Nothing if it does not match. */
export function idPartOf({ idPattern }: Pick<UnitKind, 'idPattern'>, name: string): string | undefined {
  const match = idPattern?.exec(name);
  return idPattern ? (match?.[1] ?? match?.[0]) : name;
}

/** The key of the unit that a text means by its name or its id, or as `PARENT/ID` where ids are each parent's own. */
export function keyMeantBy(kind: Pick<UnitKind, 'idPattern' | 'shared' | 'within'>, text: string): string {
  const parts = kind.shared === false || kind.within ? text.split('/') : [text];
  return parts.map((part, at) => safeId((at === parts.length - 1 && idPartOf(kind, part)) || part)).join('/');
}

/** The settings by which a list's rows become units, each under a label for `why`. */
export function rulesOf(kind: UnitKind, kinds: readonly UnitKind[]): Record<string, string> {
  const { name, idColumns, idPattern, shared, within, distinct, refs } = kind;
  const rules = { [`ids of ${name}`]: `${joined(idColumns)} ${idPattern?.source ?? ''}`.trim() };
  if (shared === false || within) rules[`"shared" of ${name}`] = within ?? 'false';
  if (distinct) rules[`"distinct" of ${name}`] = 'true';
  for (const [column, other] of Object.entries(refs ?? {})) {
    const target = kinds.find((one) => one.name === other);
    const words = [
      other,
      target?.idPattern?.source ?? [],
      target?.shared === false || target?.within ? 'by parent' : [],
    ];
    rules[`the ref "${column}" of ${name}`] = words.flat().join(' ');
  }
  return rules;
}
