import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { GetObjectCommand, ListObjectsV2Command, S3Client } from '@aws-sdk/client-s3';
import { plain } from '../sflow/support.ts';

export const SECRET = 'throwaway-secret-4f1c';

/** Throwaway keys, and every address that the SDK might call set to `url`, which is on loopback. */
export function sealedEnvironment(url, more = {}) {
  const cleared = Object.keys(process.env).filter((name) => name.startsWith('AWS_'));
  return {
    ...Object.fromEntries(cleared.map((name) => [name, undefined])),
    AWS_ACCESS_KEY_ID: 'throwaway-id',
    AWS_SECRET_ACCESS_KEY: SECRET,
    AWS_ENDPOINT_URL: url,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_EC2_METADATA_SERVICE_ENDPOINT: url,
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
    ...more,
  };
}

/** A recipe whose target `store` is the server at `url`. */
export function against(t, url, tasks, { env, store, name, ...rest } = {}) {
  const storage = [{ name: 'store', type: 's3', bucket: 'lab', endpoint_url: url, ...store }];
  return plain(t, tasks, { storage, options: { name, env: sealedEnvironment(url, env) }, ...rest });
}

/** A recipe whose target `store` is a prefix of its own in the lab's bucket. */
export function onMinio(t, tasks, { env, store, ...rest } = {}) {
  const { S3_LAB_ENDPOINT: endpoint, S3_LAB_BUCKET: Bucket, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY } = process.env;
  const prefix = `${randomUUID()}/`;
  const w = against(t, endpoint, tasks, {
    env: { AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, ...env },
    store: { bucket: Bucket, prefix, ...store },
    ...rest,
  });
  const credentials = { accessKeyId: AWS_ACCESS_KEY_ID, secretAccessKey: AWS_SECRET_ACCESS_KEY };
  const client = new S3Client({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true });
  t.after(() => client.destroy());
  const get = (key) => client.send(new GetObjectCommand({ Bucket, Key: prefix + key }));
  const keys = async () => {
    const { Contents = [] } = await client.send(new ListObjectsV2Command({ Bucket, Prefix: prefix }));
    return Contents.map(({ Key }) => Key.slice(prefix.length));
  };
  const textOf = async (key) => [key, await (await get(key)).Body.transformToString()];
  return Object.assign(w, {
    get,
    keys,
    objects: async () => Object.fromEntries(await Promise.all((await keys()).map(textOf))),
  });
}

export const upload = (from, more) => ({ target: 'store', from, ...more });

export const IN_OWN_FOLDER = 'cd "$SFLOW_TASK_OUTPUT_DIR"';

/** Takes requests and answers none. */
export async function silentServer(t) {
  const requests = [];
  const server = createServer((request) => requests.push(request.url)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, requests };
}
