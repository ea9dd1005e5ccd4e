// The way in for the commands that are Slurm's by nature: `batch`, `shepherd`, and a run on a Slurm target.

export {
  backendOfJob,
  batchScript,
  type JobOptions,
  logFolders,
  sbatchOptions,
  underShepherd,
} from './batch-script.ts';
export { submit } from './sbatch.ts';
export { ShepherdJob } from './shepherd/run.ts';
export { needsShepherd, shepherdRequest, submitShepherd } from './shepherd/submit.ts';
