import { ownEntry } from '../common/collections.ts';
import { Mapping, type Value } from './types.ts';

class LazyMapping extends Mapping {
  constructor(
    readonly keys: () => readonly string[],
    readonly get: (key: string) => Value | undefined,
    override readonly attributeOf?: Mapping['attributeOf'],
  ) {
    super();
  }
}

class Overlay extends Mapping {
  constructor(
    private readonly top: Mapping,
    private readonly below: Mapping,
  ) {
    super();
  }

  get(key: string): Value | undefined {
    const value = this.top.get(key);
    return value === undefined ? this.below.get(key) : value;
  }

  keys(): readonly string[] {
    return [...new Set([...this.below.keys(), ...this.top.keys()])];
  }

  override attributeOf(key: string, attribute: string): Value | undefined {
    return (this.top.get(key) === undefined ? this.below : this.top).attributeOf?.(key, attribute);
  }
}

/** A live view of the entries. One whose value is `undefined` does not exist. */
export function mappingOf(entries: Record<string, Value | undefined> | ReadonlyMap<string, Value>): Mapping {
  if (entries instanceof Map) {
    return new LazyMapping(
      () => [...entries.keys()],
      (key) => entries.get(key),
    );
  }
  const record = entries as Record<string, Value | undefined>;
  return new LazyMapping(
    () => Object.keys(record).filter((key) => record[key] !== undefined),
    (key) => ownEntry(record, key),
  );
}

/** Nothing is cached: `get` runs on every read. */
export function lazyMapping(keys: Mapping['keys'], get: Mapping['get'], attributeOf?: Mapping['attributeOf']): Mapping {
  return new LazyMapping(keys, get, attributeOf);
}

export function overlay(top: Mapping, below: Mapping): Mapping {
  return new Overlay(top, below);
}
