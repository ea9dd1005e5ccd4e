import type { QueueOptions, Slot } from '../../backends/executor.ts';
import { Runner } from '../../runner/runner.ts';

/** Starting a runner costs more than a short task, so those that wait meanwhile mostly get a used one. */
const STARTING_AT_ONCE = 2;

/** The runners on this machine whose output comes through the driver. Each has one task at a time. */
export class StreamedRunners {
  readonly open = new Set<Runner>();
  private readonly waiting: { resolve(slot: Slot): void; reject(error: unknown): void }[] = [];
  private starting = 0;

  constructor(
    private readonly env: NodeJS.ProcessEnv,
    private readonly options: QueueOptions,
  ) {}

  slot(): Promise<Slot> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ resolve, reject });
      this.startMore();
    });
  }

  private startMore(): void {
    const { journal, nextRunnerName } = this.options;
    while (this.starting < STARTING_AT_ONCE) {
      const next = this.waiting.shift();
      if (!next) return;
      try {
        const runner = Runner.start(nextRunnerName(), journal.stateDir, true, (argv) => ({ argv, env: this.env }));
        this.open.add(runner);
        this.starting++;
        runner.exited.then(() => this.open.delete(runner));
        runner.started.then(() => {
          this.starting--;
          this.startMore();
        });
        next.resolve(this.slotIn(runner));
      } catch (error) {
        next.reject(error);
      }
    }
  }

  private slotIn(runner: Runner): Slot {
    const release = (): void => {
      const next = runner.isOpen && runner.leftNothing && this.waiting.shift();
      if (next) next.resolve(this.slotIn(runner));
      else void runner.close();
    };
    const slot: Slot = { runner, number: 0, isShared: false, another: () => slot, release };
    return slot;
  }
}
