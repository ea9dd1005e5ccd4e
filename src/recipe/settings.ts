/** All that differs between a plain recipe, which runs as in sflow, and a campaign: each setting, and which has it on. */
const SWITCHES = {
  /** After a failure, all that does not depend on it still runs. */
  keepGoing: 'campaign',
  /** Temporary products are reclaimed once they have been read. */
  clean: 'campaign',
  /** A task works and logs in its unit's folder, and not in a folder of its own under the run's. */
  usesUnitDirs: 'campaign',
  /** Output passes through the driver, which puts the time and the task before each line of a log. */
  prefixesLogs: 'plain',
  /** Each instance has its own lines on the terminal and its own monitor report, in place of counts by task. */
  listsInstances: 'plain',
  /** A script gets every variable and artifact in its environment, and not only those that it names. */
  exportsAll: 'plain',
  /** Scripts run under `set -u` and, where they fail fast, `pipefail`. */
  strictShell: 'campaign',
  /** What a script leaves running in the background is waited for or killed before its verdict. */
  endsBackground: 'campaign',
  /** Results and outputs are kept in the journal and must be whole, in place of sflow's result files. */
  journalsResults: 'campaign',
  /** The content of artifacts, images and other files that tasks read enters identity, and no product may cover one. */
  tracksFiles: 'campaign',
  /** Every task is given its nodes and GPUs before the run starts, and not when its turn comes. */
  placesAhead: 'plain',
  /** Allocations are sized to the work, given back when idle, and renewed when they run out. */
  elastic: 'campaign',
  /** Every srun or apptainer task is a Slurm step of its own, and not only one that asks for it. */
  stepPerTask: 'plain',
  /** A silent batch system, a full disk, a lost node or a failed upload is waited out or tried again. */
  survivesOutages: 'campaign',
} as const;

export type Settings = { readonly [Name in keyof typeof SWITCHES]: boolean } & {
  /** The one state that every run continues. Without it, each run has a folder and a state of its own. */
  readonly stateDir?: string;
  /** The most bytes that temporary products may take. */
  readonly diskBudget?: number;
  /** Instances get what earlier ones of their task have used, in place of what the recipe asks for. */
  readonly fitsRequests?: boolean;
};

function settingsOf(kind: 'plain' | 'campaign'): Settings {
  const switches = Object.entries(SWITCHES).map(([name, owner]) => [name, owner === kind]);
  return Object.fromEntries(switches);
}

export const PLAIN = settingsOf('plain');
/** The `campaign` block adds the state's folder, the disk budget and fitting, and may turn off the first two. */
export const CAMPAIGN = settingsOf('campaign');

interface RecordedSettings extends Pick<Settings, 'prefixesLogs' | 'usesUnitDirs'> {
  /** Whether there is a `stateDir`, so that the next run continues this one. */
  readonly continues: boolean;
}

/** For a reader of the journal, which records only whether its recipe was a campaign. */
export function recordedSettings({ campaign }: { readonly campaign: boolean }): RecordedSettings {
  const { prefixesLogs, usesUnitDirs } = campaign ? CAMPAIGN : PLAIN;
  return { prefixesLogs, usesUnitDirs, continues: campaign };
}
