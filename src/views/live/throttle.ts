/** Keeps work that is done again and again to a share of the time, however large the campaign. */
export class Throttle {
  private dueAt = 0;

  constructor(private readonly share: number) {}

  get isDue(): boolean {
    return performance.now() >= this.dueAt;
  }

  /** Call it when the work begins, and what it gives when the work is over. */
  begin(): () => void {
    const began = performance.now();
    return () => {
      this.dueAt = Math.max(this.dueAt, began) + (performance.now() - began) / this.share;
    };
  }
}
