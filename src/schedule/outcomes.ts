import type { Demand } from '../plan/demand.ts';
import type { Graph, UnitTask } from '../plan/graph.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Parts } from './parts.ts';
import { Phase, type Progress } from './progress.ts';
import type { QueuedTask } from './queue.ts';
import type { Reclaimer } from './reclaimer.ts';
import type { Attempt, Outcome } from './types.ts';

interface OutcomeListener {
  failed(): void;
  /** Work has been done that was not a restore. */
  gotFurther(): void;
}

/** What follows from the end of an attempt: a retry, or its unit task's conclusion and what that frees. */
export class Outcomes {
  readonly retrying = new Map<Attempt, QueuedTask>();
  private readonly demand: Demand;
  private readonly graph: Graph;
  private readonly progress: Progress;

  constructor(
    private readonly parts: Parts,
    private readonly dispatcher: Dispatcher,
    private readonly reclaimer: Reclaimer,
    private readonly listener: OutcomeListener,
  ) {
    this.demand = parts.demand;
    this.graph = parts.demand.graph;
    this.progress = parts.progress;
  }

  ended(attempt: Attempt, outcome: Outcome): void {
    const { task, groupRun, ready, stopping } = this.dispatcher.end(attempt, outcome);
    const { unitTask, replica } = attempt;
    this.parts.store.update(attempt.instance);
    if (
      ready &&
      (stopping || outcome === 'succeeded' || (this.parts.policy.elastic && this.progress.hasFailed(unitTask)))
    ) {
      this.progress.wake(unitTask);
      this.reviewInputs(unitTask);
    } else if (ready) {
      task.unsettled++;
      const isConcluded = this.progress.phaseOf(unitTask) !== Phase.running;
      if (isConcluded && this.parts.policy.elastic) this.wantAgain(task);
      else task.revived ||= isConcluded;
      this.progress.enter(unitTask, Phase.running);
      this.attemptFailed(attempt, task, outcome);
    } else if (outcome === 'succeeded') {
      this.settleAttempt(task);
    } else if (outcome === 'disk_full' || outcome === 'foreign' || outcome === 'undelivered') {
      this.parts.halt(outcome);
    } else if (!stopping) {
      this.attemptFailed(attempt, task, outcome);
    }
    if (!groupRun) return;
    this.dispatcher.groups.ended(groupRun, outcome, this.dispatcher.tries.of(unitTask, replica));
    this.dispatcher.groups.review(unitTask);
  }

  waited(attempt: Attempt): void {
    const task = this.retrying.get(attempt);
    if (!task) return;
    this.retrying.delete(attempt);
    task.pending.push(attempt.replica);
    this.settleAttempt(task);
  }

  private attemptFailed(attempt: Attempt, task: QueuedTask, outcome: Outcome): void {
    const seconds = this.dispatcher.tries.afterFailure(attempt, outcome, task.needs);
    if (seconds === undefined) {
      task.failed = true;
      if (task.stage.replicas?.sequential) task.pending.length = 0;
      this.listener.failed();
    } else if (outcome === 'unread') {
      task.recalled = true;
      // Asked for one by one, a restore that they share would be reclaimed in between, and give each another version.
      this.demand.reconsider(task.unitTask);
    } else if (seconds === 0) {
      task.pending.push(attempt.replica);
    } else {
      this.retrying.set(attempt, task);
      this.parts.emit({ type: 'wait', attempt, seconds });
      return;
    }
    this.settleAttempt(task);
  }

  settleAttempt(task: QueuedTask): void {
    const { unitTask } = task;
    task.unsettled--;
    if (task.recalled) task.pending.length = 0;
    if (task.pending.length > 0) this.dispatcher.queue.add(task);
    else this.dispatcher.queue.remove(task);
    if (task.unsettled + task.pending.length > 0) return;
    const isMade = task.stage.service
      ? this.demand.identities.isCurrent(unitTask)
      : this.demand.replicasToRun(unitTask).length === 0;
    if (task.revived) {
      if (task.failed) this.demand.serving.delete(unitTask);
      this.progress.enter(unitTask, task.failed ? Phase.failed : Phase.idle);
      this.progress.wake(unitTask);
    } else if (task.failed) {
      this.fail(unitTask);
    } else if (task.recalled || !isMade || this.demand.identities.isTentative(unitTask)) {
      this.progress.enter(unitTask, Phase.waiting);
      this.progress.wake(unitTask);
    } else {
      if (task.stage.service) this.demand.serving.add(unitTask);
      this.satisfy(unitTask);
    }
  }

  satisfy(unitTask: UnitTask): void {
    this.progress.enter(unitTask, Phase.idle);
    if (!this.demand.isRestore(unitTask)) {
      this.reclaimer.gotFurther();
      this.listener.gotFurther();
    }
    this.demand.satisfy(unitTask);
    this.conclude(unitTask, Phase.idle);
    this.reclaimer.review(unitTask);
    const { group, members } = this.graph.stageOf(unitTask);
    if (group) for (const member of members) this.reviewInputs(this.graph.sibling(unitTask, member));
    else this.reviewInputs(unitTask);
  }

  /** A campaign's service that has died is work to do again: its clients wait, and what it reads is restored. */
  private wantAgain(task: QueuedTask): void {
    task.recalled = true;
    this.stopService(task.unitTask);
    this.demand.restore(task.unitTask, []);
    this.parts.admission.resume([task.unitTask]);
  }

  private reviewInputs(unitTask: UnitTask): void {
    this.graph.forEachDependency(unitTask, (dependency, { reads }) => {
      if (reads.length > 0) this.reclaimer.review(dependency);
    });
  }

  fail(unitTask: UnitTask): void {
    this.listener.failed();
    this.conclude(unitTask, Phase.failed);
  }

  conclude(unitTask: UnitTask, phase: Phase): void {
    const { lists, service, links, group } = this.graph.stageOf(unitTask);
    if (phase !== Phase.idle) this.progress.enter(unitTask, phase);
    this.parts.admission.dismiss(unitTask);
    this.count(unitTask, -1);
    this.progress.wake(unitTask);
    if (group) this.dispatcher.groups.review(unitTask);
    if (lists.some((kind) => !this.progress.isBeingListed(kind))) this.reclaimer.reviewDeferred();
    if (!this.parts.policy.elastic) return;
    if (service) this.stopIfUnused(unitTask);
    if (!links.some(({ to }) => to.service)) return;
    this.graph.forEachDependency(unitTask, (dependency, { to }) => {
      if (to.service) this.stopIfUnused(dependency);
    });
  }

  private stopIfUnused(service: UnitTask): void {
    if (!this.progress.isComing(service) && this.progress.comingDependentOf(service) === undefined)
      this.stopService(service);
  }

  stopService(service: UnitTask): void {
    this.parts.disturb();
    this.demand.serving.delete(service);
    for (const attempt of this.dispatcher.attemptsOf(service)) this.dispatcher.stop(attempt);
  }

  count(unitTask: UnitTask, change: number): void {
    this.dispatcher.backlog.count(unitTask, change);
    this.progress.countLister(unitTask, change);
  }
}
