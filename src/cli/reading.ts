import { liveDriver, shepherdsOf } from '../backends/shepherds.ts';
import { UserError } from '../common/errors.ts';
import { History } from '../journal/history.ts';
import { currentHolder, type Holder } from '../journal/lease.ts';
import { type CampaignOptions, type Located, locate } from '../run/locate.ts';
import { submissionsOf } from '../run/submissions.ts';
import { type Status, statusOf } from '../views/status.ts';
import { type View, viewOfRecipe, viewOfState } from '../views/view.ts';

export interface Opened {
  readonly located: Located;
  readonly history: History;
  readonly driver: Holder | undefined;
}

export async function openState(options: CampaignOptions): Promise<Opened> {
  const located = await locate(options);
  // Asked first, so that a run which ends in between is not taken for one that died.
  const first = currentHolder(located.stateDir);
  const before = first && (await liveDriver(located.stateDir));
  const history = new History(located.stateDir);
  const holder = first ? before : currentHolder(located.stateDir);
  // To a command of `on_finish` the run is over, although its driver still holds the lease.
  const driver = history.state.run && history.state.run.id === process.env.SPFLOW_FINISHED_RUN ? undefined : holder;
  if (!history.exists && !driver && !located.recipe && shepherdsOf(located.stateDir).length === 0) {
    throw new UserError(
      `${located.stateDir} holds no journal. Name the recipe with -f, or its state with --state-dir.`,
    );
  }
  return { located, history, driver };
}

/** By the recipe of `-f`, if there is one. A live run keeps to the plan it began with, so then the state alone counts. */
export async function openView(options: CampaignOptions): Promise<View & Opened> {
  if (!options.file && (options.set || options.artifact))
    throw new UserError('--set and --artifact need the recipe: add -f.');
  const opened = await openState(options);
  const { located, history, driver } = opened;
  const { recipe } = located;
  const isPlanned = recipe && !(driver && history.state.outline);
  return {
    ...opened,
    ...(isPlanned ? await viewOfRecipe({ ...located, recipe }, history) : viewOfState(history, !!driver)),
  };
}

/** It may ask Slurm what has become of the jobs. */
export async function lookUpStatus(view: View & Opened): Promise<Status> {
  const { history, driver } = view;
  return statusOf(view, driver, await submissionsOf(history.stateDir, history.state, driver));
}
