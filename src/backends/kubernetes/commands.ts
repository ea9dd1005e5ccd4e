// The way in for the hidden command that runs one task's pods.

export { superviseTask } from './pods/supervisor.ts';
