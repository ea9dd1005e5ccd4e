import { type InstanceKey, instanceName } from '../../journal/records.ts';
import { type Explanation, explain } from '../why.ts';
import { whyText } from '../why-text.ts';
import { findInstance, LogPage } from './log-page.ts';
import type { Canvas, Command, Page } from './page.ts';
import { Pager } from './pager.ts';
import type { Scene } from './watcher.ts';

/** What `spflow why` says of an instance, above the end of its log. */
export class WhyPage implements Page {
  readonly title: string;
  readonly hints = ['enter log'];
  private readonly pager = new Pager();
  private readonly log: LogPage;
  private scene: Scene | undefined;
  private explanation: Explanation | undefined;
  private text = '';

  constructor(private readonly key: InstanceKey) {
    this.title = instanceName(key);
    this.log = new LogPage(key);
  }

  get position(): string {
    return this.pager.position;
  }

  async update(scene: Scene): Promise<void> {
    await this.log.update(scene);
    if (scene === this.scene) return;
    const instance = findInstance(scene, this.key);
    [this.explanation] = instance ? await explain(scene, [instance]) : [];
    this.scene = scene;
  }

  draw(canvas: Canvas): string[] {
    const { columns, rows, ink } = canvas;
    const { explanation } = this;
    if (!explanation) return [ink('faint', 'The campaign no longer has this instance.')];
    // The log below takes the place of a failure's last lines.
    const failure = explanation.failure && { ...explanation.failure, last_lines: undefined };
    const text = whyText([{ ...explanation, failure }], 1, false)
      .join('\n')
      .replaceAll('\t', ' ');
    if (text !== this.text) this.pager.setLines(text.split('\n'));
    this.text = text;
    const lines = this.pager.draw(columns, rows);
    const room = rows - lines.length - 2;
    if (room < 1 || explanation.attempts.length === 0) return lines;
    return [...lines, '', ink('faint', '── log '.padEnd(columns, '─')), ...this.log.draw({ ...canvas, rows: room })];
  }

  obey(command: Command): Page | undefined {
    this.pager.obey(command);
    return command === 'open' || command === 'log' ? new LogPage(this.key) : undefined;
  }
}
