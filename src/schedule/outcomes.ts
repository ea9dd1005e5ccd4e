import type { Demand } from '../plan/demand.ts';
import type { Graph, Node } from '../plan/graph.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Job } from './jobs.ts';
import type { Parts } from './parts.ts';
import { Phase, type Progress } from './progress.ts';
import type { Reclaimer } from './reclaimer.ts';
import type { Attempt, Outcome } from './types.ts';

export interface OutcomeListener {
  failed(): void;
  /** Work has been done that was not a restore. */
  gotFurther(): void;
}

/** What follows from the end of an attempt: a retry, or its node's conclusion and what that frees. */
export class Outcomes {
  readonly retrying = new Map<Attempt, Job>();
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
    const { job, stay, ready, stopping } = this.dispatcher.end(attempt, outcome);
    const { node, replica } = attempt;
    this.parts.store.update(node, replica);
    if (ready && (stopping || outcome === 'succeeded' || (this.parts.policy.frugal && this.progress.hasFailed(node)))) {
      this.progress.wake(node);
      this.reviewInputs(node);
    } else if (ready) {
      job.unsettled++;
      const isConcluded = this.progress.phaseOf(node) !== Phase.running;
      if (isConcluded && this.parts.policy.frugal) this.wantAgain(job);
      else job.revived ||= isConcluded;
      this.progress.enter(node, Phase.running);
      this.attemptFailed(attempt, job, outcome);
    } else if (outcome === 'succeeded') {
      this.settleAttempt(job);
    } else if (outcome === 'disk_full' || outcome === 'foreign' || outcome === 'undelivered') {
      this.parts.halt(outcome);
    } else if (!stopping) {
      this.attemptFailed(attempt, job, outcome);
    }
    if (!stay) return;
    this.dispatcher.bookings.ended(stay, outcome, this.dispatcher.tries.of(node, replica));
    this.dispatcher.bookings.review(node);
  }

  waited(attempt: Attempt): void {
    const job = this.retrying.get(attempt)!;
    this.retrying.delete(attempt);
    job.pending.push(attempt.replica);
    this.settleAttempt(job);
  }

  private attemptFailed(attempt: Attempt, job: Job, outcome: Outcome): void {
    const seconds = this.dispatcher.tries.afterFailure(attempt, outcome, job.needs);
    if (seconds === undefined) {
      job.failed = true;
      if (job.stage.replicas?.sequential) job.pending.length = 0;
      this.listener.failed();
    } else if (outcome === 'unread') {
      job.recalled = true;
    } else if (seconds === 0) {
      job.pending.push(attempt.replica);
    } else {
      this.retrying.set(attempt, job);
      this.parts.emit({ type: 'wait', attempt, seconds });
      return;
    }
    this.settleAttempt(job);
  }

  settleAttempt(job: Job): void {
    const { node } = job;
    job.unsettled--;
    if (job.recalled) job.pending.length = 0;
    if (job.pending.length > 0) this.dispatcher.queue.add(job);
    else this.dispatcher.queue.remove(job);
    if (job.unsettled + job.pending.length > 0) return;
    const isMade = job.stage.service
      ? this.demand.standing.isCurrent(node)
      : this.demand.replicasToRun(node).length === 0;
    if (job.revived) {
      if (job.failed) this.demand.serving.delete(node);
      this.progress.enter(node, job.failed ? Phase.failed : Phase.idle);
      this.progress.wake(node);
    } else if (job.failed) {
      this.fail(node);
    } else if (job.recalled || !isMade || this.demand.standing.isTentative(node)) {
      this.progress.enter(node, Phase.waiting);
      this.progress.wake(node);
    } else {
      if (job.stage.service) this.demand.serving.add(node);
      this.satisfy(node);
    }
  }

  satisfy(node: Node): void {
    this.progress.enter(node, Phase.idle);
    if (!this.demand.isRestore(node)) {
      this.reclaimer.gotFurther();
      this.listener.gotFurther();
    }
    this.demand.satisfy(node);
    this.conclude(node, Phase.idle);
    this.reclaimer.review(node);
    const { group, members } = this.graph.stageOf(node);
    if (group) for (const member of members) this.reviewInputs(this.graph.node(member, this.graph.unitOf(node)));
    else this.reviewInputs(node);
  }

  /** A campaign's service that has died is work to do again: its clients wait, and what it reads is restored. */
  private wantAgain(job: Job): void {
    job.recalled = true;
    this.stopService(job.node);
    this.demand.restore(job.node, []);
    this.parts.admission.resume([job.node]);
  }

  private reviewInputs(node: Node): void {
    this.graph.forEachDependency(node, (dependency, { reads }) => {
      if (reads.length > 0) this.reclaimer.review(dependency);
    });
  }

  fail(node: Node): void {
    this.listener.failed();
    this.conclude(node, Phase.failed);
  }

  conclude(node: Node, phase: Phase): void {
    const { lists, service, links, group } = this.graph.stageOf(node);
    if (phase !== Phase.idle) this.progress.enter(node, phase);
    this.parts.admission.dismiss(node);
    this.count(node, -1);
    this.progress.wake(node);
    if (group) this.dispatcher.bookings.review(node);
    if (lists.some((kind) => !this.progress.isBeingListed(kind))) this.reclaimer.reviewDeferred();
    if (!this.parts.policy.frugal) return;
    if (service) this.stopIfUnused(node);
    if (!links.some(({ to }) => to.service)) return;
    this.graph.forEachDependency(node, (dependency, { to }) => {
      if (to.service) this.stopIfUnused(dependency);
    });
  }

  private stopIfUnused(service: Node): void {
    if (!this.progress.isComing(service) && this.progress.comingDependentOf(service) === undefined)
      this.stopService(service);
  }

  stopService(service: Node): void {
    this.parts.disturb();
    this.demand.serving.delete(service);
    for (const attempt of this.dispatcher.attemptsOf(service)) this.dispatcher.stop(attempt);
  }

  count(node: Node, change: number): void {
    this.dispatcher.fleet.count(this.graph.stageOf(node), change);
    this.progress.countLister(node, change);
  }
}
