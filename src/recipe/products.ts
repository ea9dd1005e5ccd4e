import { mappingOf, overlay } from '../expression/index.ts';
import type { Position, Text } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { compileLogPattern, groupsOf } from './python-regex.ts';
import { deferTexts, isPerInstance, type Reader } from './reader.ts';
import { textOf } from './text.ts';
import { entriesOf, type Named, type Scalar } from './tree.ts';

const LIVES = ['temporary', 'final', 'persistent'] as const;

export interface Product {
  readonly name: string;
  readonly at: Position;
  readonly path: Text;
  /** A temporary product whose only reader was disabled is `plain`, and so is one that would be a task's only yield. One in `group.dir` is `local`. */
  readonly life: 'plain' | 'temporary' | 'final' | 'persistent' | 'local';
  /** It survives attempts under one identity, and a success need not leave it. */
  readonly checkpoint?: true;
  /** A success need not leave it, and its readers then go without. */
  readonly optional?: true;
  readonly size?: number;
  /** The tasks of `read_by`, or else the task's direct dependents. */
  readonly readers: readonly string[];
}

/** A product as declared. Its readers, and so its life, depend on the other tasks. */
export interface DraftProduct extends Omit<Product, 'readers'> {
  readonly readBy?: readonly Scalar[];
}

export function readProduct({ name, at, spec }: Named<Format.Product>, read: Reader): DraftProduct {
  const [life = 'plain', other] = LIVES.filter((key) => read.boolean(spec[key]));
  if (other) {
    read.problems.error(
      `Product "${name}" cannot be both ${life} and ${other}. Set "${life}: false".`,
      spec[other]?.at,
    );
  }
  const path = textOf(spec.path);
  if (readsGroup(path) && (life === 'final' || life === 'persistent')) {
    read.problems.error(`Product "${name}" cannot be ${life}: group.dir is removed when the group ends.`, path.at);
  }
  const checkpoint = read.boolean(spec.checkpoint) || undefined;
  if (checkpoint && (life === 'final' || life === 'persistent' || readsGroup(path))) {
    const what = readsGroup(path) ? 'lie in group.dir, which a retry may not find' : `be ${life}`;
    read.problems.error(`Product "${name}" is a checkpoint, so it cannot ${what}.`, spec.checkpoint?.at);
  }
  return {
    name,
    at,
    life: readsGroup(path) ? 'local' : life,
    checkpoint,
    optional: read.boolean(spec.optional) || undefined,
    path,
    size: read.size(spec.size),
    readBy: spec.read_by,
  };
}

export type Completeness = ReturnType<typeof readCompleteness>;

export function readCompleteness(spec: Format.Completeness, read: Reader) {
  const part = read.regex(spec.part);
  if (part && !groupsOf(part).includes(1)) {
    read.problems.error('"part" needs a group in parentheses around what names the part.', spec.part?.at);
  }
  return {
    floors: entriesOf(spec.floors).flatMap(({ name, at, spec: floor }) => {
      const glob = floor.glob ?? spec.glob;
      if (!glob) return read.problems.error(`Floor "${name}" needs "glob".`, at) ?? [];
      const own = isPerInstance(floor.min) ? floor.min : undefined;
      return {
        name,
        glob: ofFloor(textOf(glob), name),
        min: own ? 0 : (read.integer(floor.min) ?? 1),
        /** In place of `min`, where that differs by instance. */
        ownMin: own && deferTexts([textOf(own)], (reader) => reader.integer(own, 0) ?? 1),
        warn: read.boolean(floor.warn) ?? false,
      };
    }),
    require: entriesOf(spec.require).map((requirement) => readRequirement(requirement, read)),
    /** Its first group, in a file's name, is the part. */
    part,
    reasons: spec.reasons && {
      logs: [spec.reasons.logs].flat().map(textOf),
      patterns: spec.reasons.patterns.flatMap((pattern) => read.regex(pattern, compileLogPattern) ?? []),
    },
    manifest: spec.manifest && textOf(spec.manifest),
  } as const;
}

export type Requirement = ReturnType<typeof readRequirement>;

function readRequirement({ name, spec }: Named<Format.Requirement>, read: Reader) {
  if (!isOneExpression(spec.check.text))
    read.problems.error('A check is one whole expression, as in ${{ result.count > 0 }}.', spec.check.at);
  return { name, check: textOf(spec.check), warn: read.boolean(spec.warn) ?? false } as const;
}

/** Anything else would give text, such as "3 > 5", whatever the values are. */
export function isOneExpression(source: string): boolean {
  return /^\s*\$\{\{(?!.*\$\{\{).*\}\}\s*$/s.test(source);
}

/** The glob with `floor.name` filled in. */
function ofFloor(glob: Text, name: string): Text {
  const references = glob.references.filter(({ path }) => path[0] !== 'floor' || path[1] !== 'name');
  if (references.length === glob.references.length) return glob;
  const own = mappingOf({ floor: mappingOf({ name }) });
  return {
    ...glob,
    references,
    render: (scope) => glob.render(overlay(own, scope)),
    evaluate: (scope) => glob.evaluate(overlay(own, scope)),
  };
}

export function readsGroup({ references }: Text): boolean {
  return references.some(({ path }) => path[0] === 'group');
}
