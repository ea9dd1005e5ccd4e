/** A column of numbers that grows on demand and reads 0 where nothing was set. */
export class Cells {
  constructor(private data: Float64Array = new Float64Array(0)) {}

  get(index: number): number {
    return index < this.data.length ? this.data[index]! : 0;
  }

  set(index: number, value: number): void {
    if (index >= this.data.length) {
      if (value === 0) return;
      const grown = new Float64Array(Math.max(index + 1, Math.ceil(this.data.length * 1.5)));
      grown.set(this.data);
      this.data = grown;
    }
    this.data[index] = value;
  }

  /** Whether it has ever held anything but 0. */
  get isUsed(): boolean {
    return this.data.length > 0;
  }

  /** Uses these numbers where they lie. */
  load(data: Float64Array): void {
    this.data = data;
  }

  clear(): void {
    this.data.fill(0);
  }

  /** Up to the last that is not 0, without a copy. */
  get used(): Float64Array {
    return this.data.subarray(0, this.data.findLastIndex((value) => value !== 0) + 1);
  }
}

export function bytesOf({ buffer, byteOffset, byteLength }: Float64Array): Buffer {
  return Buffer.from(buffer, byteOffset, byteLength);
}

export function doublesOf(bytes: Buffer): Float64Array {
  // Small buffers are cut from a pool, at any offset.
  const { buffer, byteOffset } = bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes);
  return new Float64Array(buffer, byteOffset, bytes.length / 8);
}

/** Where a column lies among the numbers of several. */
export type ColumnRange = readonly [number, number];
