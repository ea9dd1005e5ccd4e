import type { IncomingMessage, RequestOptions } from 'node:http';
import { connect, isIP } from 'node:net';
import type { Duplex } from 'node:stream';
import { errorCode, messageOf } from '../common/errors.ts';
import type { NodeAddress, ProbeCheck } from '../recipe/types.ts';
import type { Check, CheckResult } from './watch.ts';

type TcpPort = Extract<ProbeCheck, { type: 'tcp_port' }>;
type Http = Extract<ProbeCheck, { type: 'http_get' | 'http_post' }>;

/** Connects from where the task runs, for a backend to which this machine has no route. Its error is the detail. */
export type Dial = (host: string, port: number, signal: AbortSignal) => Promise<Duplex>;

interface Request {
  readonly url: URL;
  readonly headers: Readonly<Record<string, string>>;
  /** Only a POST has one. */
  readonly body?: string;
}

const OPEN: CheckResult = { passed: true, detail: 'the port is open' };
const MAX_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);

export function tcpCheck({ port, host, onNode }: TcpPort, nodes: readonly NodeAddress[], dial?: Dial): Check {
  const [first = '127.0.0.1', ...others] = nodes.map((node) => node.address);
  const hosts = onNode === 'each' ? [...new Set([first, ...others])] : [host || first];
  return {
    label: `tcp_port ${port} on ${hosts.length > 1 ? `${hosts.length} nodes` : hosts[0]}`,
    async run(signal) {
      const outcomes = await Promise.all(hosts.map((each) => knock(each, port, signal, dial)));
      return outcomes.reduce((told, other) => (told.passed && !other.passed ? other : told));
    },
  };
}

async function knock(host: string, port: number, signal: AbortSignal, dial?: Dial): Promise<CheckResult> {
  if (dial) {
    (await dial(host, port, signal)).destroy();
    return OPEN;
  }
  return new Promise((resolve, reject) => {
    const socket = connect({ host, port, signal }, () => {
      socket.destroy();
      resolve(OPEN);
    });
    socket.on('error', (error) => {
      if (signal.aborted) reject(error);
      else resolve({ passed: false, detail: `${errorCode(error) ?? messageOf(error)} from ${host}` });
    });
  });
}

export function httpCheck({ type, url, headers, body = '' }: Http, dial?: Dial): Check {
  return {
    // A password or a query may be a secret, and the label is logged.
    label: `${type} ${url.replace(/(?<=^|\/\/)[^/]*@/, '').replace(/\?.*/, '')}`,
    async run(signal) {
      let request: Request = { url: new URL(url), headers, body: type === 'http_post' ? body : undefined };
      for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
        const { statusCode: status = 0, headers: reply } = await send(request, signal, dial);
        if (!REDIRECTS.has(status) || !reply.location) {
          return { passed: status >= 200 && status < 400, detail: `HTTP status ${status}` };
        }
        request = redirected(request, status, new URL(reply.location, request.url));
      }
      return { passed: false, detail: `more than ${MAX_REDIRECTS} redirects` };
    },
  };
}

function redirected(request: Request, status: number, url: URL): Request {
  // Headers may hold credentials, which are meant for the first server alone.
  const headers = url.origin === request.url.origin ? request.headers : {};
  return { url, headers, body: status >= 307 ? request.body : undefined };
}

/** Not `fetch`, which refuses some ports, pools connections and may obey a proxy setting. */
async function send({ url, headers, body }: Request, signal: AbortSignal, dial?: Dial): Promise<IncomingMessage> {
  const { request } = url.protocol === 'https:' ? await import('node:https') : await import('node:http');
  const posted = body === undefined ? {} : { 'content-type': 'text/plain; charset=utf-8' };
  const options = { method: body === undefined ? 'GET' : 'POST', headers: { ...posted, ...headers } };
  const route = dial ? await routeTo(url, signal, dial) : { agent: false };
  return new Promise((resolve, reject) => {
    request(url, { ...options, ...route, signal }, (response) => {
      resolve(response);
      response.destroy();
    })
      .on('error', reject)
      .end(body);
  });
}

async function routeTo(url: URL, signal: AbortSignal, dial: Dial): Promise<RequestOptions> {
  const host = url.hostname.replace(/^\[|\]$/g, '');
  const isTls = url.protocol === 'https:';
  const defaultPort = isTls ? 443 : 80;
  const raw = await dial(host, Number(url.port) || defaultPort, signal);
  const servername = isIP(host) ? undefined : host;
  const socket = isTls ? (await import('node:tls')).connect({ socket: raw, host, servername }) : raw;
  return { createConnection: () => socket, defaultPort };
}
