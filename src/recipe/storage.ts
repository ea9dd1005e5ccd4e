import type { Text } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import type { Reader } from './reader.ts';
import { textOf } from './text.ts';
import { entriesOf, type Named, positionOf, type Scalar } from './tree.ts';

type Targets = ReadonlyMap<string, StorageTarget>;

export function readStorage(specs: Format.RecipeFile['storage'], read: Reader): Targets {
  return new Map(entriesOf(specs).map((entry) => [entry.name, readTarget(entry, read)]));
}

export type StorageTarget = ReturnType<typeof readTarget>;

function readTarget({ name, at, spec }: Named<Format.StorageTarget>, read: Reader) {
  const endpointUrl = read.word(spec.endpoint_url) && readEndpoint(spec, read);
  refuseParent(read.word(spec.prefix), spec.prefix, read);
  return {
    name,
    at,
    type: 's3',
    bucket: read.matching(spec.bucket, "a bucket's name, without s3:// or a path", /^[\w.-]+$/) ?? '',
    region: read.word(spec.region),
    prefix: read.word(spec.prefix) ?? '',
    endpointUrl,
    addressingStyle: read.choice(spec.addressing_style, ['auto', 'virtual', 'path']) ?? (endpointUrl ? 'path' : 'auto'),
    storageClass: read.word(spec.storage_class),
  } as const;
}

function readEndpoint({ endpoint_url: url }: Format.StorageTarget, read: Reader): string | undefined {
  // Reported without its place, whose source line would show the password.
  if (read.word(url)?.match(/^[^/]*\/\/[^/]*@/))
    return read.problems.error(
      'An "endpoint_url" cannot hold credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.',
    );
  return read.parse(url, 'an http:// or https:// address', (text) =>
    /^https?:\/\//i.test(text) && URL.canParse(text) ? text : undefined,
  );
}

/** Its texts read what the task's script reads, and `task.backend`, `task.operator` and `task.assigned_nodes`. */
export type Upload = UploadAll & { readonly from: Text };

/** No later run of a campaign sends the files of finished work, and they may be reclaimed, so there an error fails the task. */
export function readUploads(
  specs: readonly Format.Upload[] | undefined,
  targets: Targets,
  isCampaign: boolean,
  read: Reader,
): Upload[] {
  return (specs ?? []).flatMap((spec) => {
    const destination = readDestination(spec, targets, isCampaign ? 'fail' : 'warn', read);
    const isGlob = /[*?]/.test(literalPartOf(spec.from.text));
    if (isGlob && spec.to && !/(^|\/|\}\})$/.test(spec.to.text))
      read.problems.error('"from" is a glob, so "to" must end in "/" or be left out.', spec.to.at);
    return destination ? [{ ...destination, from: textOf(spec.from) }] : [];
  });
}

export function readUploadAll(
  spec: Format.UploadAll | undefined,
  targets: Targets,
  read: Reader,
): UploadAll | undefined {
  if (spec?.to) read.check(textOf(spec.to));
  return spec && readDestination(spec, targets, 'warn', read);
}

/** Its `to` may also read `workflow.run_id` and `workflow.output_dir`. */
export type UploadAll = NonNullable<ReturnType<typeof readDestination>>;

function readDestination(spec: Format.UploadAll, targets: Targets, usualOnError: 'warn' | 'fail', read: Reader) {
  const target = read.lookUp(spec.target, 'storage target', targets);
  const onError = read.choice(spec.on_error, ['warn', 'fail']) ?? usualOnError;
  refuseParent(spec.to?.text, spec.to, read);
  return target && ({ at: positionOf(spec), target, to: spec.to && textOf(spec.to), onError } as const);
}

function refuseParent(key: string | undefined, scalar: Scalar | undefined, read: Reader): void {
  if (key && literalPartOf(key).split('/').includes('..')) read.problems.error('A key may not hold "..".', scalar?.at);
}

function literalPartOf(text: string): string {
  return text.replace(/\$\{\{.*?\}\}/gs, '_');
}
