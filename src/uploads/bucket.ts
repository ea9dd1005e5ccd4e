import type { Readable } from 'node:stream';
import type { StorageClass } from '@aws-sdk/client-s3';
import { errorCode, messageOf, UserError } from '../common/errors.ts';
import type { StorageTarget } from '../recipe/types.ts';
import { withoutCredentials } from './credentials.ts';
import { AbortMultipartUploadCommand, S3Client, Upload } from './libraries.ts';

const LEAST_PART_BYTES = 8 << 20;
/** S3 takes 10,000. The rest is room for a size that is only an estimate. */
const MOST_PARTS = 9000;
const PARTS_AT_ONCE = 2;
const PATIENCE_MS = 15_000;
const TIDYING_MS = 5000;
/** For this long a server that has stopped answering is not asked again, or each upload would wait for it in turn. */
const REST_MS = 60_000;

/** The server could not be reached, or turned a file away. */
export class StorageError extends UserError {}

/** One storage target, connected. */
export class Bucket {
  private readonly client: S3Client;
  private silentAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly target: StorageTarget) {
    const usualRegion = new S3Client({}).config.region;
    this.client = new S3Client({
      // As boto3 does: S3 redirects to the bucket's own region, and other stores take this one.
      region: target.region ?? (() => usualRegion().catch(() => 'us-east-1')),
      followRegionRedirects: true,
      endpoint: target.endpointUrl,
      forcePathStyle: target.addressingStyle === 'path',
      // Many other stores refuse AWS's newer checksums. The signature still covers every byte.
      requestChecksumCalculation: target.endpointUrl ? 'WHEN_REQUIRED' : undefined,
      requestHandler: { connectionTimeout: PATIENCE_MS, socketTimeout: PATIENCE_MS },
    });
  }

  /** Holds only a few parts in memory. Rejects with an error whose message is the cause alone. */
  async put(key: string, open: () => Readable, size: number, signal: AbortSignal): Promise<void> {
    if (signal.aborted) throw new UserError('the run was stopped');
    if (Date.now() - this.silentAt < REST_MS) throw new StorageError(`${this.server} does not answer`);
    const { bucket, storageClass } = this.target;
    const body = open();
    const upload = new Upload({
      client: this.clientUntil(signal),
      params: { Bucket: bucket, Key: key, Body: body, StorageClass: storageClass as StorageClass | undefined },
      partSize: Math.max(LEAST_PART_BYTES, Math.ceil(size / MOST_PARTS)),
      queueSize: PARTS_AT_ONCE,
    });
    try {
      await upload.done();
    } catch (error) {
      if (isSilence(error)) this.silentAt = Date.now();
      throw new StorageError(signal.aborted ? 'the run was stopped' : this.explain(error));
    } finally {
      body.on('error', () => {}).destroy();
    }
  }

  /** An `Upload` cannot cut off its own requests, and its tidying up would hide the first error behind a second. */
  private clientUntil(signal: AbortSignal): S3Client {
    const send = (command: Parameters<S3Client['send']>[0]): Promise<unknown> =>
      command instanceof AbortMultipartUploadCommand
        ? this.client.send(command, { abortSignal: AbortSignal.timeout(TIDYING_MS) }).catch(() => {})
        : this.client.send(command, { abortSignal: signal });
    return Object.assign(Object.create(this.client), { send });
  }

  private get server(): string {
    return this.target.endpointUrl ?? 'the server';
  }

  private explain(error: unknown): string {
    const { name, $metadata: reply } = error as Error & { $metadata?: { httpStatusCode?: number } };
    // A credential helper's own words may hold what it printed.
    if (name === 'CredentialsProviderError') return 'no AWS credentials could be loaded (see docs/uploads.md)';
    if (isSilence(error)) return `${this.server} does not answer`;
    const words = withoutCredentials(messageOf(error).split('\n')[0] || `${errorCode(error)}`);
    if (reply?.httpStatusCode) return `${name} (HTTP ${reply.httpStatusCode}): ${words}`;
    return reply ? `${this.server} cannot be reached: ${words}` : words;
  }
}

/** The SDK calls a connection that was reset a timeout too, but leaves it its code. */
function isSilence(error: unknown): boolean {
  return (error as Error).name === 'TimeoutError' && (errorCode(error) ?? 'ETIMEDOUT') === 'ETIMEDOUT';
}
