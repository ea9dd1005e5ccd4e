// The journal knows a unit by its key. That is its id, or `PARENT/ID` in a kind with `shared: false` or
// `shared: KIND`. No id holds a slash.

export function keyUnder(parentKey: string, id: string): string {
  return `${parentKey}/${id}`;
}

/** What `unit.id` gives. */
export function idInKey(key: string): string {
  return key.slice(key.lastIndexOf('/') + 1);
}

export function parentInKey(key: string): string | undefined {
  return key.includes('/') ? key.slice(0, key.lastIndexOf('/')) : undefined;
}

/** For use within the name of one file, or the id of a unit of a cross. */
export function flatKey(key: string): string {
  return key.includes('/') ? key.replaceAll('/', '~') : key;
}

export function unflatKey(flat: string): string {
  return flat.includes('~') ? flat.replaceAll('~', '/') : flat;
}
