import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { ExitCode, messageOf, UserError } from '../../../common/errors.ts';
import type { Labels } from '../../../recipe/kubernetes/values.ts';
import { type Access, type Manifest, optionsOf, selectorOf } from './objects.ts';

const PATIENCE_MS = 120_000;

/** The cluster said no, or did not answer. */
export class KubectlError extends UserError {
  constructor(
    message: string,
    /** kubectl ended without a word, as when it is killed for taking too long. */
    readonly isUnfinished = false,
  ) {
    super(message, ExitCode.unplaceable);
  }
}

export interface Call {
  readonly child: ChildProcessWithoutNullStreams;
  /** Why it failed, or nothing if it succeeded. */
  readonly failure: Promise<KubectlError | undefined>;
}

export class Kubectl {
  /** `interruption` ends the calls that are under way. */
  constructor(
    readonly access: Access,
    private readonly interruption?: AbortSignal,
  ) {}

  /** For calls that stream. In a process group of its own, it is left alone by Ctrl-C. */
  start(args: readonly string[], signal?: AbortSignal): Call {
    const env = { ...process.env, KUBECONFIG: this.access.kubeconfig };
    const child = spawn('kubectl', [...optionsOf(this.access), ...args], { env, detached: true, signal });
    child.stdin.on('error', () => {});
    const complaints = text(child.stderr).catch(() => '');
    const failure = new Promise<KubectlError | undefined>((resolve) => {
      const unfinished = (how: string): void => resolve(new KubectlError(`kubectl did not finish${how}`, true));
      child.on('error', (error) =>
        signal?.aborted ? unfinished(' in time') : resolve(new KubectlError(messageOf(error))),
      );
      child.on('exit', async (code, killedBy) => {
        if (code === 0) return resolve(undefined);
        const gist = gistOf(await complaints);
        return gist ? resolve(new KubectlError(gist)) : unfinished(`: it ended with ${killedBy ?? code}`);
      });
    });
    return { child, failure };
  }

  async run(args: readonly string[], input = ''): Promise<string> {
    const { child, failure } = this.start(args, this.interruption);
    const limit = setTimeout(() => child.kill(), PATIENCE_MS);
    child.stdin.end(input);
    const [output, error] = await Promise.all([text(child.stdout), failure]);
    clearTimeout(limit);
    if (error) throw error;
    return output;
  }

  /** By its path in the API, which needs no discovery and gives the object as the server holds it. */
  async get<T>(path: string): Promise<T> {
    return JSON.parse(await this.run(['get', '--raw', path]));
  }

  /** Nothing when the server says that it is absent or none of our business. */
  getIfAllowed<T>(path: string): Promise<T | undefined> {
    return this.get<T>(path).catch((error: unknown) => {
      if (error instanceof KubectlError && /\((NotFound|Forbidden)\)/.test(error.message)) return undefined;
      throw error;
    });
  }

  pathOf(resource: string, labels: Labels = {}, group = 'api/v1'): string {
    const selector = encodeURIComponent(selectorOf(labels));
    return `/${group}/namespaces/${this.access.namespace}/${resource}?labelSelector=${selector}`;
  }

  /** Not with `apply`, which copies each Secret into an annotation, nor as a List, which has kubectl fetch every schema. */
  async create(items: readonly Manifest[]): Promise<void> {
    await this.run(
      ['create', ...(this.access.createArgs ?? []), '-f', '-'],
      items.map((item) => JSON.stringify(item)).join('\n'),
    );
  }

  /** Only begins the deletion. */
  async delete(kinds: readonly string[], labels: Labels): Promise<void> {
    await this.run(['delete', kinds.join(','), '--selector', selectorOf(labels), '--wait=false']);
  }
}

/** Without the client library's own log lines, and without repeats. */
function gistOf(stderr: string): string {
  const lines = stderr
    .split('\n')
    .filter((line) => line.trim() !== '' && !/^([EWI]\d{4} |Warning: )/.test(line))
    .map((line) => line.replace(/error when creating "STDIN": |^error: /, '').trim());
  return [...new Set(lines)].slice(0, 5).join('\n');
}
