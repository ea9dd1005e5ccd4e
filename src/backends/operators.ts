import type { ContainerOperator } from '../operators/types.ts';
import { dockerRunCommand } from './docker/run.ts';
import { k8sCommand } from './kubernetes/pods/task.ts';

export const containerCommand: ContainerOperator = (settings, launch) =>
  settings.type === 'docker_run' ? dockerRunCommand(settings, launch) : k8sCommand(settings, launch);
