/** By its exact name, or else in any letter case. -1 if there is none. */
export function findColumn(header: readonly string[], name: string): number {
  return header.includes(name)
    ? header.indexOf(name)
    : header.findIndex((column) => plainName(column) === plainName(name));
}

/** Without letter case, and without the mark of a header. */
export function plainName(column: string): string {
  return column.replace(/^#\s*(?=\S)/, '').toLowerCase();
}
