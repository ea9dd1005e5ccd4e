import { UserError } from '../common/errors.ts';
import type { Template } from '../expression/types.ts';

const MAX_SHOWN = 50;
const MAX_LINE_WIDTH = 160;

/** Where a value was set. `line` and `column` count from 1. A command-line flag is a file named like `--set`. */
export interface Position {
  readonly file: string;
  readonly line: number;
  readonly column: number;
  readonly sourceLine: string;
}

export interface Diagnostic {
  readonly message: string;
  readonly at?: Position;
}

/** A compiled template that knows where it was written. It supplies `recipe.dir`, and fails with a `RecipeError`. */
export interface Text extends Template {
  readonly at: Position;
  /** The place in the file of an index into `source`. */
  locate(offset: number): Position;
}

/** Every problem found in a recipe, each with its place. */
export class RecipeError extends UserError {
  constructor(readonly diagnostics: readonly Diagnostic[]) {
    const shown = diagnostics.slice(0, MAX_SHOWN).map(formatDiagnostic);
    if (diagnostics.length > MAX_SHOWN) shown.push(`... and ${diagnostics.length - MAX_SHOWN} more problems.`);
    super(shown.join('\n'));
  }
}

/** A template that could not be evaluated. */
export class TextError extends RecipeError {
  constructor(
    readonly text: Text,
    diagnostic: Diagnostic,
  ) {
    super([diagnostic]);
  }
}

export function formatPosition(at: Position): string {
  return `${at.file}:${at.line}:${at.column}`;
}

/** `file:line:column: message`, then the source line and a caret. */
export function formatDiagnostic({ message, at }: Diagnostic): string {
  if (!at) return message;
  const start = at.column > MAX_LINE_WIDTH ? at.column - MAX_LINE_WIDTH / 2 : 0;
  const line = at.sourceLine.slice(start, start + MAX_LINE_WIDTH).replace(/\p{Cc}/gu, ' ');
  const heading = `${formatPosition(at)}: ${message}`;
  return line.trim() === '' ? heading : `${heading}\n    ${line}\n    ${' '.repeat(at.column - 1 - start)}^`;
}

export function fail(message: string, at?: Position): never {
  throw new RecipeError([{ message, at }]);
}

export function needsCampaign(key: string): string {
  return `"${key}" needs a top-level "campaign" block. An empty one, "campaign: {}", is enough.`;
}

/** Collects problems, so that they can be shown all at once and each only once. */
export class Problems {
  readonly warnings: Diagnostic[] = [];
  private readonly errors: Diagnostic[] = [];
  private readonly doubts: Diagnostic[] = [];
  private readonly seen = new Set<string>();
  private readonly explanations = new Map<Text, readonly Diagnostic[]>();

  /** A draft is only being composed or drawn, and will not run as it is. */
  constructor(readonly isDraft = false) {}

  error(message: string, at?: Position): undefined {
    this.add(this.errors, { message, at });
  }

  warn(message: string, at?: Position): void {
    this.add(this.warnings, { message, at });
  }

  /** A likely mistake that sflow lets pass and that can change results: a plain recipe warns, and a campaign refuses. */
  doubt(words: { readonly warning: string; readonly refusal: string }, at: Position): void {
    this.warn(words.warning, at);
    this.doubts.push({ message: words.refusal, at });
  }

  refuseDoubts(): void {
    for (const doubt of this.doubts) this.add(this.errors, doubt);
  }

  /** Should `text` fail to evaluate, these are the reasons to give. */
  explain(text: Text, reasons: readonly Diagnostic[]): void {
    this.explanations.set(text, reasons);
  }

  /** The result of `work`, or nothing once its `RecipeError` is recorded. */
  attempt<T>(work: () => T): T | undefined {
    try {
      return work();
    } catch (error) {
      if (!(error instanceof RecipeError)) throw error;
      const reasons = error instanceof TextError ? this.explanations.get(error.text) : undefined;
      for (const diagnostic of reasons ?? error.diagnostics) this.add(this.errors, diagnostic);
      return undefined;
    }
  }

  /** Throws the errors so far, if any, in the order of their files and lines. */
  throwIfAny(): void {
    if (this.errors.length === 0) return;
    const files = [...new Set(this.errors.map(({ at }) => at?.file))];
    const inReadingOrder = ({ at: a }: Diagnostic, { at: b }: Diagnostic): number =>
      files.indexOf(a?.file) - files.indexOf(b?.file) || (a && b ? a.line - b.line || a.column - b.column : 0);
    throw new RecipeError(this.errors.toSorted(inReadingOrder));
  }

  private add(list: Diagnostic[], diagnostic: Diagnostic): void {
    const key = `${list === this.errors} ${diagnostic.at ? formatPosition(diagnostic.at) : ''} ${diagnostic.message}`;
    if (!this.seen.has(key)) list.push(diagnostic);
    this.seen.add(key);
  }
}

/** Nothing if it cannot be evaluated. The instance then fails when it is launched, with the reason. */
export function ifEvaluable<T>(evaluate: () => T): T | undefined {
  try {
    return evaluate();
  } catch (error) {
    if (error instanceof RecipeError) return undefined;
    throw error;
  }
}
