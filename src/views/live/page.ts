import type { Ink, Size } from './ink.ts';
import type { Scene } from './watcher.ts';

/** The part of the screen that a page fills. */
export interface Canvas extends Size {
  readonly ink: Ink;
  readonly now: number;
}

/** What a key asks of a page. */
export type Command = 'up' | 'down' | 'page_up' | 'page_down' | 'first' | 'last' | 'open' | 'log' | 'filter';

export interface Page {
  readonly title: string;
  /** Its keys, each with what it does. */
  readonly hints: readonly string[];
  /** Which part of it is on show, as `3/120`. */
  readonly position: string;
  /** Only what holds this text is shown. A page that cannot be searched has none. */
  search?: string;
  /** Called before each drawing, with a scene that has often not changed. */
  update(scene: Scene): void | Promise<void>;
  draw(canvas: Canvas): string[];
  /** Gives the page to open, if any. */
  obey(command: Command): Page | undefined;
}

/** How many rows a command moves by. */
export function stepOf(command: Command, rows: number): number | undefined {
  const page = Math.max(1, rows - 1);
  const steps = { up: -1, down: 1, page_up: -page, page_down: page, first: -Infinity, last: Infinity };
  return steps[command as keyof typeof steps];
}

export function matcherOf(search: string): (text: string) => boolean {
  const wanted = search.toLowerCase();
  return (text) => text.toLowerCase().includes(wanted);
}
