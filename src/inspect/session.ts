import { type ChildProcess, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, rmSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { ExitCode, UserError } from '../common/errors.ts';
import { hasEntry } from '../common/files.ts';
import { remark } from '../common/print.ts';
import type { FailedLine, StartRecord } from '../journal/records.ts';
import { stripCompletion } from '../operators/index.ts';
import type { Command } from '../operators/types.ts';
import type { Instance } from '../plan/graph.ts';
import { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { Mover } from '../products/moving.ts';
import { Scopes } from '../recipe/scopes.ts';
import { writeInlineArtifacts } from '../run/artifacts.ts';
import { takeFailure } from '../run/attempt/diagnose.ts';
import { explainFailure } from '../run/attempt/explain.ts';
import { productFoldersOf } from '../run/attempt/start.ts';
import type { LaunchContext } from '../run/launch/context.ts';
import { type ByHand, type Prepared, prepareLaunch } from '../run/launch/launch.ts';
import { attemptByHand } from '../run/launch/preview.ts';
import { attemptFiles } from '../run/launch/script.ts';
import { RUNNER_VARIABLE, runnersDir } from '../runner/runner.ts';
import type { Grant } from '../schedule/types.ts';
import { contextByHand, grantFor } from './by-hand.ts';
import { type Place, type PlaceRequest, takePlace } from './place.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

export interface ScriptEnd {
  readonly status: number;
  readonly line?: FailedLine;
}

interface Running {
  readonly terminal?: boolean;
  /** It is a step of its own, whose ranks say this when they end. */
  readonly token?: string;
  readonly stdout?: 'inherit' | 'pipe' | 2;
}

/** One instance's place, folder and processes, for as long as `shell` or `audit` lasts. */
export class Session {
  readonly id = randomBytes(5).toString('hex');
  /** For the upstream file and traces. Nodes and containers see it too. */
  readonly folder: string;
  private readonly grant: Grant;
  private readonly stopping = new AbortController();
  private child: ChildProcess | undefined;
  private site: { readonly place: Place; readonly context: LaunchContext } | undefined;
  private groupDir: string | undefined;

  /** `mover` is given only under the lease. */
  constructor(
    readonly workflow: Workflow,
    readonly instance: Instance,
    readonly mover?: Mover,
  ) {
    const { stateDir } = workflow.history;
    // A run empties the runners' folder when it starts, which only the lease keeps from happening meanwhile.
    this.folder = join(mover ? runnersDir(stateDir) : join(stateDir, 'shells'), this.id);
    this.grant = grantFor(workflow, instance);
  }

  get context(): LaunchContext {
    return this.opened.context;
  }

  get isStopped(): boolean {
    return this.stopping.signal.aborted;
  }

  private get opened(): NonNullable<Session['site']> {
    if (!this.site) throw new Error('The session has no place yet.');
    return this.site;
  }

  /** `close` must follow, also if this fails. */
  async open(request: PlaceRequest): Promise<void> {
    const { recipe, identities, resolver } = this.workflow;
    const task = resolver.taskOf(this.instance.stage);
    if (task.conda) await (await import('../conda/build.ts')).buildEnvironments({ ...recipe, tasks: [task] });
    for (const signal of SIGNALS) process.on(signal, () => this.meet(signal));
    const { signal } = this.stopping;
    const place = await takePlace(recipe, task, this.grant, { ...request, signal, journal: this.mover?.journal });
    const scopes = new Scopes(recipe, {
      runDir: resolver.runDir,
      nodesOf: (backend) => (backend.name === task.backend.name ? place.hosts : undefined),
    });
    const placed = new Resolver(recipe, identities, scopes, resolver.runDir);
    this.site = { place, context: contextByHand(this.workflow, placed, place) };
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    // Those that are there may be in use by a run.
    const artifacts = recipe.artifacts.filter((one) => this.mover || !hasEntry(scopes.locate(one).path));
    writeInlineArtifacts({ ...recipe, artifacts }, scopes, resolver.runDir);
    if (!task.group) return;
    const making = 'mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/spflow-shell-XXXXXX"';
    this.groupDir = (
      await this.execute({ argv: ['bash', '-c', making], env: {} }, '/', { stdout: 'pipe' })
    ).output.trim();
    if (!this.groupDir) throw new UserError("The group's folder could not be made.", ExitCode.unknown);
    placed.groupDirs.set(placed.groupKey(this.instance.unitTask), this.groupDir);
  }

  async close(): Promise<void> {
    try {
      if (this.groupDir) await this.execute({ argv: ['rm', '-rf', '--', this.groupDir], env: {} }, '/', {});
    } finally {
      await this.site?.place.release();
    }
  }

  removeFolder(): void {
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Those that an attempt finds made. */
  foldersOf(instance: Instance): string[] {
    return [this.context.resolver.dirOf(instance), ...productFoldersOf(this.workflow, instance)];
  }

  prepare(instance: Instance, byHand: ByHand = {}, files?: Parameters<typeof prepareLaunch>[4]): Prepared {
    const { place, context } = this.opened;
    const attempt = attemptByHand(instance, this.grant);
    const upstreamFile = join(this.folder, 'upstream.jsonl');
    for (const folder of this.foldersOf(instance)) mkdirSync(folder, { recursive: true });
    return prepareLaunch(this.workflow, context, place, attempt, files, { upstreamFile, ...byHand });
  }

  /** Runs shell text in place of the instance's script, after its setup and in its container. */
  async runShell(shell: string, terminal: boolean): Promise<number> {
    const { command, cwd, step } = this.prepare(this.instance, { shell, terminal });
    return (await this.execute(command, cwd, { terminal, token: step?.completionToken })).status;
  }

  /** Runs a script just as an attempt does, with its output on the terminal. `under` is a program to start it with. */
  async runScript(
    instance: Instance,
    { under, stdout }: Pick<ByHand, 'under'> & Pick<Running, 'stdout'> = {},
  ): Promise<ScriptEnd> {
    const { history, outputs } = this.workflow;
    const id = `${this.id}-${instance.stem}.1`;
    const products = outputs.products(instance).map(({ path }) => path);
    const files = { ...attemptFiles(history.stateDir, id), log: '/dev/null', products };
    const { command, cwd, step } = this.prepare(instance, { under }, files);
    const { status } = await this.execute(command, cwd, { token: step?.completionToken, stdout });
    const start = { ...instance.key, id, log: files.log, logFrom: 0 } as StartRecord;
    const verdict = { exitCode: status, failure: { cause: 'exit', message: '' } } as const;
    const failed = status === 0 ? undefined : await explainFailure(this.workflow, instance, start, { verdict });
    for (const path of [files.note, files.script]) rmSync(path, { force: true });
    return { status, line: failed?.verdict.failure?.line };
  }

  private async execute(
    command: Command,
    cwd: string,
    { terminal, token, stdout = 'inherit' }: Running,
  ): Promise<{ status: number; output: string }> {
    const { place } = this.opened;
    const { cpus, memory, gpus } = this.grant;
    const shape = { host: place.hosts[0]?.name ?? '', cpus, memory, gpus: gpus.length, terminal };
    const { argv, env } = token ? { argv: command.argv, env: place.env } : place.step(shape, command.argv);
    const [program = '', ...args] = argv;
    const child = spawn(program, args, {
      cwd,
      // The mark by which what a trial has left running is found.
      env: { ...env, ...command.env, ...(this.mover && { [RUNNER_VARIABLE]: `${this.id}-0` }) },
      stdio: [stdout === 'pipe' ? 'ignore' : 'inherit', stdout, token && !terminal ? 'pipe' : 'inherit'],
    });
    this.child = child;
    if (child.stderr && token)
      createInterface(child.stderr).on('line', (line) =>
        remark(...[stripCompletion(line, token).text].filter(Boolean)),
      );
    const [[code, signal], output] = await Promise.all([once(child, 'close'), child.stdout ? text(child.stdout) : '']);
    this.child = undefined;
    const told = takeFailure(command.failureFile);
    if (told) remark(told.message);
    return { status: code ?? 128 + constants.signals[signal as NodeJS.Signals], output };
  }

  /** This process must outlast its child, to put products back and to return the allocation. */
  private meet(signal: (typeof SIGNALS)[number]): void {
    // The terminal sends Ctrl-C to the child as well.
    if (signal === 'SIGINT' && this.child && process.stdin.isTTY) return;
    this.stopping.abort(new UserError('Stopped.', signal === 'SIGINT' ? ExitCode.interrupted : ExitCode.terminated));
    // An interactive shell ignores TERM.
    for (const sent of ['SIGTERM', 'SIGHUP'] as const) this.child?.kill(sent);
  }
}
