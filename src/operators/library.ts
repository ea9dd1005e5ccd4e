import background from './background.sh';
import sharedFiles from './shared-files.sh';
import stopping from './stopping.sh';

/** A shell's text travels in the environment of every step and job. */
export function withoutComments(text: string): string {
  return text.replace(/^ *#.*\n/gm, '');
}

/** The functions with which a runner, or a rank of a step, looks after a script. */
export const SHELL_LIBRARY = withoutComments(background + stopping + sharedFiles);
