import { basename, posix, resolve } from 'node:path';
import { UserError } from '../common/errors.ts';
import type { Mapping } from '../expression/index.ts';
import { flatKey } from '../journal/unit-keys.ts';
import type { Instance } from '../plan/graph.ts';
import type { Placement } from '../plan/placement/index.ts';
import type { Resolver } from '../plan/resolver.ts';
import type { Workflow } from '../plan/workflow.ts';
import type { StorageTarget, Text, Upload, UploadAll } from '../recipe/types.ts';
import type { LaunchContext } from '../run/launch/context.ts';
import { plannedContext } from '../run/launch/preview.ts';

/** An upload of one instance, with its expressions resolved. */
interface PlannedUpload {
  readonly from: string;
  readonly to: string;
  /** The whole key, made this instance's own, of what would otherwise be called `name` under the prefix. */
  keyFor(name: string): string;
}

export function planUpload(resolver: Resolver, instance: Instance, upload: Upload, scope: Mapping): PlannedUpload {
  const { stage, unit } = instance;
  const { replicas, of } = stage;
  const to = upload.to?.render(scope) ?? '';
  const stem = replicas && !reads(upload.to, 'task', ['name']) ? [instance.stem] : [];
  const id = of.parent && of.units.ids[unit];
  const namesUnit = [upload.to, isFolderKey(to) ? upload.from : undefined].some((text) =>
    reads(text, 'unit', ['id', 'name']),
  );
  return {
    from: resolve(resolver.dirOf(instance), upload.from.render(scope)),
    to,
    keyFor(name) {
      // A part of the id, as in `unit.id[:2]`, does not tell units apart.
      const suffix = !id || (namesUnit && name.includes(id)) ? [] : [flatKey(id)];
      return withSuffixes(keyOf(upload.target.prefix, name), [...stem, ...suffix]);
    },
  };
}

export function archiveKey(context: LaunchContext, { target, to }: UploadAll): string {
  const { recipe, runDir, scopes } = context.resolver;
  const given = to?.render(context.withRun(scopes.of())) ?? '';
  const usual = `${recipe.settings.stateDir ? recipe.name : basename(runDir)}.zip`;
  return keyOf(target.prefix, isFolderKey(given) ? given + usual : given);
}

interface ListedUpload {
  /** Null for `upload_all`. */
  readonly task: string | null;
  readonly from: string;
  readonly to: string;
  readonly on_error: string;
}

/** Of a campaign's task, its first unit stands for all. */
export function listUploads(workflow: Workflow, placement: Placement | undefined): ListedUpload[] {
  const { recipe, graph, resolver } = workflow;
  const context = plannedContext(workflow, placement);
  const asWritten = ({ target, to }: UploadAll): string =>
    addressOf(target, [target.prefix.replace(/\/$/, ''), to?.source ?? ''].join(target.prefix && '/'));
  const listed = graph.declared.flatMap((stage) => {
    const { uploads, resources } = resolver.taskOf(stage);
    const [unit] = uploads.length === 0 ? [] : stage.of.parent ? graph.active(stage.of) : [0];
    return uploads.flatMap((upload): ListedUpload[] => {
      const unresolved = {
        task: stage.name,
        from: upload.from.source,
        to: asWritten(upload),
        on_error: upload.onError,
      };
      if (unit === undefined) return [unresolved];
      const unitTask = graph.unitTask(stage, unit);
      return graph.instancesOf(unitTask, resolver).map((instance) => {
        const task = instance.name;
        try {
          const scope = context.uploadScopeOf(instance, { attempt: 1, cpus: resources.cpus ?? 1 });
          const { from, to, keyFor } = planUpload(resolver, instance, upload, scope);
          const key = keyFor(isFolderKey(to) ? to + basename(from) : to);
          return { ...unresolved, task, from, to: addressOf(upload.target, key) };
        } catch (error) {
          // Results exist only once their task has run.
          const waits = [upload.from, upload.to].some((text) =>
            text?.references.some(({ path }) => path[0] === 'results'),
          );
          if (error instanceof UserError && (waits || recipe.settings.usesUnitDirs)) return { ...unresolved, task };
          throw error;
        }
      });
    });
  });
  const all = recipe.uploadAll;
  if (!all) return listed;
  const to = addressOf(all.target, archiveKey(context, all));
  return [...listed, { task: null, from: resolver.runDir, to, on_error: all.onError }];
}

function reads(text: Text | undefined, context: string, keys: readonly string[]): boolean {
  return text?.references.some(({ path }) => path[0] === context && keys.includes(path[1] ?? '')) ?? false;
}

export function addressOf({ bucket }: StorageTarget, key: string): string {
  return `s3://${bucket}/${key}`;
}

/** Joins the parts with single slashes. */
function keyOf(...parts: readonly string[]): string {
  const path = parts.filter(Boolean).join('/');
  const segments = path.split('/').filter((segment) => segment !== '' && segment !== '.');
  if (segments.includes('..')) throw new UserError(`the key "${path}" may not hold ".."`);
  return segments.join('/');
}

/** Whether `to` says where files go, and leaves their names as they are. */
export function isFolderKey(to: string): boolean {
  return to === '' || to.endsWith('/');
}

/** `a/out.csv` becomes `a/out_bench_0.csv`. */
function withSuffixes(key: string, suffixes: readonly string[]): string {
  const extension = posix.extname(key);
  const added = suffixes.map((suffix) => `_${suffix.replaceAll('/', '_')}`).join('');
  return key.slice(0, key.length - extension.length) + added + extension;
}
