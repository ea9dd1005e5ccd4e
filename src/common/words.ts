/** `235,060`. Intl takes 12 ms to load, a tenth of a small plan. */
export function grouped(count: number): string {
  return String(count).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ','));
}

export function counted(count: number, noun: string): string {
  return `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
}

/** `a, b, c and 4 more` */
export function someOf(items: readonly string[], most = 5): string {
  const more = items.length > most ? ` and ${items.length - most} more` : '';
  return items.slice(0, most).join(', ') + more;
}

/** Cut in the middle, since a log line begins with where it comes from and ends with what went wrong. */
export function shortened(text: string, most: number): string {
  if (text.length <= most) return text;
  const start = Math.floor(most / 3);
  // Half of a character that takes two code units is dropped.
  return `${text.slice(0, start).replace(/\p{Cs}$/u, '')}…${text.slice(start + 1 - most).replace(/^\p{Cs}/u, '')}`;
}

/** `2026-01-31T23:59:59.000`, in local time. */
export function localIso(date: Date): string {
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** The local date and time, for a folder's name: `20260131-235959`. */
export function localStamp(separator: string): string {
  return localIso(new Date()).slice(0, 19).replace(/[-:]/g, '').replace('T', separator);
}

let collator: Intl.Collator | undefined;

/** 2 before 10. */
export function inNaturalOrder(a: string, b: string): number {
  collator ??= new Intl.Collator('en', { numeric: true });
  return collator.compare(a, b);
}

/** A loss that is not zero never reads as zero. */
export function percent(share: number): string {
  return share > 0 && share < 0.0005 ? '<0.1%' : `${(share * 100).toFixed(1)}%`;
}
