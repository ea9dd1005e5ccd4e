import { type FSWatcher, watch } from 'chokidar';
import { remark } from '../common/print.ts';
import { oneLine } from '../common/wording.ts';
import { journalPath } from '../journal/history.ts';
import { currentHolder } from '../journal/lease.ts';
import { BLAMELESS, type EndRecord, instanceName, type JournalRecord, type StartRecord } from '../journal/records.ts';
import type { Instance } from '../plan/graph.ts';
import { UnlistedUnit } from '../plan/selector.ts';
import { JournalTail } from './live/journal-tail.ts';
import { kindsBeingListed } from './live/tally.ts';
import { Sleeper } from './live/timing.ts';
import { type LogPrinter, LogReader, remarkOnSilence } from './logs.ts';
import { instanceStateOf, lastStart, type View, verdictOf, viewOfState } from './view.ts';

/** File events do not cross NFS, so the files are polled. */
const POLL_MS = 200;
/** A driver that dies changes no file, so its lease is looked at this often. */
const LEASE_MS = 2000;

type Select = (view: View) => Promise<Instance[]>;

/** Prints the selected logs as they grow, until every instance has ended or the run has. */
export async function follow(stateDir: string, select: Select, printer: LogPrinter): Promise<void> {
  const watcher = watch(journalPath(stateDir), { usePolling: true, interval: POLL_MS, binaryInterval: POLL_MS });
  const sleeper = new Sleeper();
  watcher.on('all', sleeper.wake).on('error', sleeper.wake);
  let hasReader = true;
  process.stdout.once('error', () => (hasReader = false));
  try {
    const follower = new Follower(stateDir, select, printer, watcher);
    while (hasReader && (await follower.catchUp())) await sleeper.sleep(LEASE_MS);
  } finally {
    await watcher.close();
  }
}

class Follower {
  private journal: JournalTail | undefined;
  private view!: View;
  private instances: readonly Instance[] = [];
  private names = new Set<string>();
  private readonly readers = new Map<string, LogReader>();
  /** Those with an attempt under way. Only their logs are watched. */
  private readonly growing = new Set<LogReader>();
  private isWaitingForLists = false;

  constructor(
    private readonly stateDir: string,
    private readonly select: Select,
    private readonly printer: LogPrinter,
    private readonly watcher: FSWatcher,
  ) {}

  /** Whether more may come. */
  async catchUp(): Promise<boolean> {
    // Asked before reading, so that the last records of a run that ends now are not missed.
    let isLive = currentHolder(this.stateDir) !== undefined;
    const known = this.journal?.state.outline && this.journal;
    const isFirst = !known;
    if (isFirst) this.journal?.close();
    const journal = known ?? new JournalTail(this.stateDir);
    this.journal = journal;
    if (!journal.state.outline && isLive) return true;
    const records: JournalRecord[] = [];
    if (!isFirst) journal.advance((record) => records.push(record));
    isLive &&= !records.some(({ t }) => t === 'finish');
    const isNews = isFirst || !isLive || records.some((record) => this.concernsUs(record));
    if (isNews) await this.reselect(journal, isLive);
    if (isFirst) await this.openLogs();
    for (const record of records) {
      if (record.t === 'start' && this.names.has(instanceName(record))) this.started(record);
      if (record.t === 'end' && this.names.has(instanceName(record))) await this.ended(record);
    }
    const isOver = !isLive || (isNews && this.haveAllEnded());
    for (const reader of this.growing) await this.drain(reader, isOver);
    if (isOver) remarkOnSilence(this.instances, [...this.readers.values()]);
    else if (isFirst && this.growing.size === 0) remark('Waiting for an attempt to start.');
    return !isOver;
  }

  private concernsUs(record: JournalRecord): boolean {
    if (record.t === 'list' || record.t === 'plan') return true;
    if (record.t === 'cut')
      return this.instances.some(({ unitTask }) => unitTask === this.view.overview.graph.find(record));
    return record.t === 'end' && this.names.has(instanceName(record));
  }

  private async reselect(journal: JournalTail, isLive: boolean): Promise<void> {
    this.view = viewOfState(journal, isLive);
    const isListing = isLive && kindsBeingListed(this.view.overview).length > 0;
    try {
      this.instances = await this.select(this.view);
    } catch (error) {
      // A unit that is in no list may be in one that is still being made. A task that does not exist never will.
      if (!(error instanceof UnlistedUnit && isListing)) throw error;
    }
    this.isWaitingForLists = isListing && this.instances.length === 0;
    this.names = new Set(this.instances.map(({ name }) => name));
    this.printer.hasHeadings ||= this.instances.length > 1;
  }

  private async openLogs(): Promise<void> {
    for (const instance of this.instances) {
      const reader = await this.printer.open(this.view, instance);
      if (!reader) continue;
      this.readers.set(reader.instance, reader);
      const isOpen =
        this.view.history.state.open.has(reader.instance) || this.view.overview.demand.serving.has(instance.unitTask);
      await this.drain(reader, !isOpen);
      if (isOpen) this.watch(reader);
    }
  }

  private started(start: StartRecord): void {
    const name = instanceName(start);
    const known = this.readers.get(name);
    const reader = known?.path === start.log ? known : new LogReader(name, start.log);
    this.readers.set(name, reader);
    this.watch(reader);
  }

  private async ended(end: EndRecord): Promise<void> {
    const name = instanceName(end);
    const reader = this.readers.get(name);
    if (reader) await this.drain(reader, true);
    if (end.failure) remark(`${name} failed (${end.failure.cause}): ${oneLine(end.failure.message)}`);
    // A service has its verdict once it is ready, and goes on printing.
    if (!reader || (!end.failure && this.view.overview.graph.stageNamed(end.task)?.service)) return;
    this.growing.delete(reader);
    this.watcher.unwatch(reader.path);
  }

  private watch(reader: LogReader): void {
    this.growing.add(reader);
    this.watcher.add(reader.path);
  }

  private async drain(reader: LogReader, hasEnded: boolean): Promise<void> {
    for await (const lines of reader.read(hasEnded)) await this.printer.printLines(reader, lines);
  }

  private haveAllEnded(): boolean {
    const { overview } = this.view;
    const hasEnded = (instance: Instance): boolean => {
      const state = instanceStateOf(overview, instance);
      if (state === 'done') return !overview.demand.serving.has(instance.unitTask);
      const cause = state === 'failed' ? verdictOf(this.view, instance, 'endAt')?.failure?.cause : undefined;
      if (cause === undefined || BLAMELESS.has(cause)) return false;
      if (cause !== 'upload' && lastStart(this.view, instance)?.fitted) return false;
      return ['launch', 'upload', 'probe'].includes(cause) || lastStart(this.view, instance)?.lastTry === true;
    };
    return !this.isWaitingForLists && this.instances.every(hasEnded);
  }
}
