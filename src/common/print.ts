import { messageOf, UserError } from './errors.ts';

/** Results go to stdout. */
export function print(...lines: string[]): void {
  if (lines.length > 0) process.stdout.write(`${lines.join('\n')}\n`);
}

/** Progress and remarks go to stderr, so that stdout can be piped. */
export function remark(...lines: string[]): void {
  if (lines.length > 0) process.stderr.write(`${lines.join('\n')}\n`);
}

export function wantsJson(options: JsonOptions): boolean {
  return options.json === true || options.query !== undefined;
}

export async function printJson(data: unknown, query: string | undefined): Promise<void> {
  print(JSON.stringify(query === undefined ? data : await queried(data, query), null, process.stdout.isTTY ? 2 : 0));
}

async function queried(data: unknown, query: string): Promise<unknown> {
  const { default: jsonata } = await import('jsonata');
  try {
    return jsonata(query).evaluate(data) ?? null;
  } catch (error) {
    throw new UserError(
      `--query ${query}: ${(error as { message?: string }).message ?? messageOf(error)}. It takes JSONata over what --json prints.`,
    );
  }
}

export interface LogOptions {
  readonly verbose?: boolean;
  readonly logLevel?: string;
}

export function warn({ logLevel }: LogOptions, ...warnings: string[]): void {
  if (logLevel !== 'error') remark(...warnings.map((warning) => `warning: ${warning}`));
}

export interface JsonOptions {
  readonly json?: boolean;
  readonly query?: string;
}

/** Prints `data` if JSON was asked for, and otherwise the lines. */
export async function printResult(options: JsonOptions, data: unknown, lines: () => string[]): Promise<void> {
  if (wantsJson(options)) await printJson(data, options.query);
  else print(...lines());
}
