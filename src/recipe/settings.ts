/** All that differs between a plain recipe, which runs as in sflow, and a campaign. */
export interface Settings {
  /** The one state that every run continues. Without it, each run has a folder and a state of its own. */
  readonly stateDir?: string;
  /** The most bytes that temporary products may take. */
  readonly diskBudget?: number;
  /** After a failure, all that does not depend on it still runs. */
  readonly keepGoing: boolean;
  /** Temporary products are reclaimed once they have been read. */
  readonly clean: boolean;
  /** A task works and logs in its unit's folder, and not in a folder of its own under the run's. */
  readonly usesUnitDirs: boolean;
  /** Output passes through the driver, which puts the time and the task before each line of a log. */
  readonly prefixesLogs: boolean;
  /** Each instance has its own lines on the terminal and its own monitor report, in place of counts by task. */
  readonly listsInstances: boolean;
  /** A script gets every variable and artifact in its environment, and not only those that it names. */
  readonly exportsAll: boolean;
  /** Scripts run under `set -u` and, where they fail fast, `pipefail`. */
  readonly strictShell: boolean;
  /** What a script leaves running in the background is waited for or killed before its verdict. */
  readonly endsBackground: boolean;
  /** Results and outputs are kept in the journal and must be whole, in place of sflow's result files. */
  readonly journalsResults: boolean;
  /** The content of artifacts, images and other files that tasks read enters identity, and no product may cover one. */
  readonly tracksFiles: boolean;
  /** Every task is given its nodes and GPUs before the run starts, and not when its turn comes. */
  readonly placesAhead: boolean;
  /** Allocations are sized to the work, given back when idle, and renewed when they run out. */
  readonly elastic: boolean;
  /** Every srun or apptainer task is a Slurm step of its own, and not only one that asks for it. */
  readonly stepPerTask: boolean;
  /** A silent batch system, a full disk, a lost node or a failed upload is waited out or tried again. */
  readonly survivesOutages: boolean;
}

export const PLAIN: Settings = {
  keepGoing: false,
  clean: false,
  usesUnitDirs: false,
  prefixesLogs: true,
  listsInstances: true,
  exportsAll: true,
  strictShell: false,
  endsBackground: false,
  journalsResults: false,
  tracksFiles: false,
  placesAhead: true,
  elastic: false,
  stepPerTask: true,
  survivesOutages: false,
};

/** The `campaign` block adds the state's folder and the disk budget, and may turn off the first two. */
export const CAMPAIGN: Settings = {
  keepGoing: true,
  clean: true,
  usesUnitDirs: true,
  prefixesLogs: false,
  listsInstances: false,
  exportsAll: false,
  strictShell: true,
  endsBackground: true,
  journalsResults: true,
  tracksFiles: true,
  placesAhead: false,
  elastic: true,
  stepPerTask: false,
  survivesOutages: true,
};

interface RecordedSettings extends Pick<Settings, 'prefixesLogs' | 'usesUnitDirs'> {
  /** Whether there is a `stateDir`, so that the next run continues this one. */
  readonly continues: boolean;
}

/** For a reader of the journal, which records only whether its recipe was a campaign. */
export function recordedSettings({ campaign }: { readonly campaign: boolean }): RecordedSettings {
  const { prefixesLogs, usesUnitDirs } = campaign ? CAMPAIGN : PLAIN;
  return { prefixesLogs, usesUnitDirs, continues: campaign };
}
