import type { Manifest } from './objects.ts';

export interface Devices {
  readonly deviceClass: string;
  readonly selectors: readonly string[];
  /** With this, each GPU comes with a network card that shares its `matchAttribute`. */
  readonly rdmaClass?: string;
  readonly matchAttribute: string;
}

/** For DRA: each pod that names this template gets `count` GPUs of its own. */
export function gpuClaimTemplate(metadata: Manifest['metadata'], devices: Devices, count: number): Manifest {
  const request = (name: string, deviceClassName: string, expressions: readonly string[]): object => ({
    name,
    exactly: {
      deviceClassName,
      allocationMode: 'ExactCount',
      count,
      selectors: expressions.map((expression) => ({ cel: { expression } })),
    },
  });
  const { deviceClass, selectors, rdmaClass, matchAttribute } = devices;
  const requests = [request('gpu', deviceClass, selectors), ...(rdmaClass ? [request('rdma', rdmaClass, [])] : [])];
  const constraints = rdmaClass ? [{ requests: ['gpu', 'rdma'], matchAttribute }] : undefined;
  return {
    apiVersion: 'resource.k8s.io/v1',
    kind: 'ResourceClaimTemplate',
    metadata,
    spec: { spec: { devices: { requests, constraints } } },
  };
}
