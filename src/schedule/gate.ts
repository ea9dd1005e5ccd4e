import { Flag } from '../journal/ledger.ts';
import type { UnitTask } from '../plan/graph.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Parts } from './parts.ts';
import { Phase } from './progress.ts';
import type { Reclaimer } from './reclaimer.ts';

/** `waits`: it is parked or being prepared, and will be due again. */
type GateResult = 'waits' | 'blocked' | 'satisfied' | { readonly replicas: number[] };

/** The checks between a unit task being let in and its running. Any of them may have to be passed more than once. */
export class Gate {
  /** The dependencies on which each `allow_failed` unit task was found to stand. */
  private readonly choices = new Map<UnitTask, ReadonlySet<UnitTask>>();

  constructor(
    private readonly parts: Parts,
    private readonly dispatcher: Dispatcher,
    private readonly reclaimer: Reclaimer,
  ) {}

  pass(unitTask: UnitTask): GateResult {
    const { demand, progress, emit } = this.parts;
    const { graph, identities } = demand;
    const stage = graph.stageOf(unitTask);
    const unit = graph.unitOf(unitTask);
    const unlisted = stage.awaitsLists.find((kind) => progress.isBeingListed(kind));
    if (unlisted) {
      progress.park(unitTask, unlisted);
      return 'waits';
    }
    const held = this.awaitDependencies(unitTask) ?? this.awaitAllAgain(unitTask);
    if (held) return held;

    if (identities.awaitsInputs(unitTask)) {
      progress.enter(unitTask, Phase.preparing);
      emit({ type: 'read_inputs', unitTask });
      return 'waits';
    }
    if (identities.isTentative(unitTask)) {
      const wasToRun = demand.willRun(unitTask);
      identities.settle(unitTask);
      // Nothing was restored for it while it might not have had to run.
      const heldNow = !wasToRun && demand.willRun(unitTask) && this.awaitAllAgain(unitTask);
      if (heldNow) return heldNow;
    }
    if (stage.allowFailed) {
      const wasOnlyTentative = demand.isOnlyTentative(unitTask);
      this.choose(unitTask);
      if (wasOnlyTentative && !demand.isOnlyTentative(unitTask)) return this.pass(unitTask);
    }

    const replicas = demand.replicasToRun(unitTask);
    if (replicas.length === 0) return 'satisfied';
    const isStillServing = stage.service && this.dispatcher.attemptsOf(unitTask).length > 0;
    const inTheWay = isStillServing
      ? unitTask
      : stage.rows(0).has(unit, Flag.known) && progress.runningReaderOf(unitTask);
    if (inTheWay) {
      progress.park(unitTask, inTheWay);
      return 'waits';
    }
    const needsCut = demand.needsCut(unitTask);
    if (!needsCut && !identities.skips(unitTask)) return { replicas };
    this.reclaimer.discard(unitTask, needsCut ? 'recut' : 'skipped');
    progress.enter(unitTask, Phase.preparing);
    emit({ type: needsCut ? 'cut' : 'skip', unitTask });
    return 'waits';
  }

  /** Whether a unit task that has passed still has what it reads, and its services. */
  isStillOpen(unitTask: UnitTask): boolean {
    const { graph, identities, serving } = this.parts.demand;
    const chosen = this.choices.get(unitTask);
    return !graph.someDependency(unitTask, (dependency, link) => {
      if (chosen && !chosen.has(dependency)) return false;
      return link.to.service ? !serving.has(dependency) : !identities.allInPlace(dependency, link.reads);
    });
  }

  forgetChoices(): void {
    this.choices.clear();
  }

  private awaitAllAgain(unitTask: UnitTask): GateResult | undefined {
    this.parts.demand.reconsider(unitTask);
    return this.awaitDependencies(unitTask);
  }

  private awaitDependencies(unitTask: UnitTask): GateResult | undefined {
    const { progress, admission } = this.parts;
    const blocker = progress.blockerOf(unitTask);
    if (blocker === undefined) return undefined;
    if (progress.hasFailed(blocker)) return 'blocked';
    if (progress.phaseOf(blocker) === Phase.idle) admission.callFor(blocker, unitTask);
    progress.park(unitTask, blocker);
    return 'waits';
  }

  /** A dependency whose products could not be restored is no success to an `allow_failed` task. */
  private choose(unitTask: UnitTask): void {
    const { demand, progress } = this.parts;
    const { graph, identities } = demand;
    const willRun = !demand.isOnlyTentative(unitTask);
    const chosen = new Set<UnitTask>();
    graph.forEachDependency(unitTask, (dependency, link) => {
      // One that was blocked while tentative only seems current.
      if (progress.hasFailed(dependency) && identities.isTentative(dependency)) return;
      if (willRun ? identities.delivers(dependency, link) : identities.isCurrent(dependency)) chosen.add(dependency);
    });
    this.choices.set(unitTask, chosen);
    const settle = (one: UnitTask): void =>
      identities.settle(one, (dependency) => this.choices.get(one)?.has(dependency) === true);
    const before = identities.identityOf(unitTask);
    settle(unitTask);
    if (identities.identityOf(unitTask) === before) return;
    identities.forget();
    // Earlier choices stand, or two such unit tasks would unsettle each other for ever.
    for (const one of [...this.choices.keys()].sort((a, b) => graph.stageOf(a).depth - graph.stageOf(b).depth))
      settle(one);
    demand.pull();
  }
}
