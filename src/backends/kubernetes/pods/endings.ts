import { type Pod, stateOf, TASK_CONTAINER } from '../client/objects.ts';

/** The exit status of an attempt whose script has none of its own. */
const NO_STATUS = 125;

export interface Ending {
  readonly status: number;
  /** When there is more to say than the status. */
  readonly failure?: { readonly cause: 'launch' | 'memory' | 'lost'; readonly message: string };
}

export function unlaunched(message: string): Ending {
  return { status: NO_STATUS, failure: { cause: 'launch', message } };
}

export function lost(message: string): Ending {
  return { status: NO_STATUS, failure: { cause: 'lost', message } };
}

/** How a pod's task has ended, going by what the kubelet recorded. Nothing while it has not. */
export function endingOf(pod: Pod): Ending | undefined {
  const { metadata, spec, status } = pod;
  const { exitCode, reason, message = '' } = stateOf(pod, TASK_CONTAINER).terminated ?? {};
  if (exitCode === 0) return { status: 0 };
  const where = `its pod on ${spec.nodeName}`;
  if (reason === 'OOMKilled') {
    const limit = status.containerStatuses?.find(({ name }) => name === TASK_CONTAINER)?.resources?.limits?.memory;
    return {
      status: exitCode!,
      failure: { cause: 'memory', message: `${where} ran out of memory${limit ? ` at ${limit}` : ''}` },
    };
  }
  if (reason === 'StartError' || reason === 'ContainerCannotRun') {
    return unlaunched(
      /"bash".*not found/.test(message) ? 'its image has no bash' : `its container cannot start: ${message}`,
    );
  }
  const disruption = status.conditions?.find(
    ({ type, status: holds }) => type === 'DisruptionTarget' && holds === 'True',
  );
  if (disruption) return lost(`${where} was evicted: ${disruption.message}`);
  // Without that condition, it was for going over a limit of its own.
  if (status.reason === 'Evicted') return unlaunched(`${where} was evicted: ${status.message}`);
  if (metadata.deletionTimestamp) return lost(`${where} was deleted from outside`);
  if (exitCode !== undefined)
    return reason === 'ContainerStatusUnknown' ? lost(`${where} was lost: ${message}`) : { status: exitCode };
  return undefined;
}
