// The way in for the commands that are Slurm's by nature: `batch`, `shepherd`, and a run on a Slurm target.

export { backendOfJob, type JobOptions, logFolders, sbatchOptions } from './batch/directives.ts';
export { batchScript } from './batch/script.ts';
export { needsShepherd, shepherdRequest } from './shepherd/request.ts';
export { ShepherdJob } from './shepherd/run.ts';
export { submitShepherd } from './shepherd/submit.ts';

export { submit } from './sbatch.ts';
