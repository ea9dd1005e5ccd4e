/** Wakes a loop that rests between its turns. A ring during a turn cuts the next rest short. */
export class Bell {
  private hasRung = false;
  private wake = (): void => {};

  readonly ring = (): void => {
    this.hasRung = true;
    this.wake();
  };

  async rest(milliseconds: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    if (!this.hasRung) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, Math.max(0, milliseconds) + 1);
      });
    }
    clearTimeout(timer);
    this.hasRung = false;
  }
}
