import { Document, Pair, YAMLMap, YAMLSeq, Scalar as YamlScalar } from 'yaml';
import { inferScalar } from '../../expression/index.ts';
import { mergeFiles } from '../merge.ts';
import { withSecretsFromEnvironment } from '../secret-variables.ts';
import { type MapNode, mapEntries, mapScalars, scalarAt, type YamlNode } from '../tree.ts';
import type { Position, Recipe, RecipeRequest } from '../types.ts';
import { resolveTree, withRecipeDir } from './resolve.ts';

/** The collections that sflow reads only as lists. */
const LISTED = ['artifacts', 'backends', 'operators', 'workflow.tasks', 'campaign.units'];

/** One file that loads as the request's files do. */
export function composeTree(request: RecipeRequest, recipe: Recipe, resolve = false): MapNode {
  const { tree } = mergeFiles(request);
  return asWritten(
    mapScalars(withSecretsFromEnvironment(resolve ? resolveTree(tree, recipe) : tree), withRecipeDir),
    '',
  ) as MapNode;
}

/** Undoes the long form. A short form stays one, since `--set` treats it differently. */
function asWritten(node: YamlNode, path: string): YamlNode {
  if (node.kind !== 'map') return node;
  if (LISTED.includes(path)) {
    const items = [...node.entries].map(([name, { keyAt, value }]): YamlNode => {
      const { entries } = asWritten({ ...(value as MapNode), abbreviated: false }, `${path}.${name}`) as MapNode;
      const named = { keyAt, value: scalarAt(name, keyAt, '', !needsQuotes(name)) };
      return { kind: 'map', entries: new Map([['name', named], ...entries]), at: keyAt };
    });
    return { kind: 'list', items, at: node.at };
  }
  const map = mapEntries(node, (value, key) => asWritten(value, path ? `${path}.${key}` : key));
  const [only, ...others] = [...map.entries.values()].map(({ value }) => value);
  return map.abbreviated && others.length === 0 && (only?.kind === 'scalar' || only?.kind === 'list') ? only : map;
}

const needsQuotes = (key: string): boolean => /^(|~|null|<<)$/i.test(key);

const originOf = ({ file, line }: Position): string => (file.startsWith('--') ? file : `${file}:${line}`);

export function toYaml(tree: MapNode, origins = false): string {
  function convert(node: YamlNode): YamlScalar | YAMLSeq | YAMLMap {
    if (node.kind === 'list') return Object.assign(new YAMLSeq(), { items: node.items.map(convert) });
    if (node.kind === 'map') {
      const items = [...node.entries].map(([key, { value }]) => new Pair(text(key, !needsQuotes(key)), convert(value)));
      return Object.assign(new YAMLMap(), { items });
    }
    const scalar = node.kind === 'null' ? text('null', true) : text(node.text, node.plain);
    if (origins) scalar.comment = ` ${originOf(node.at).replace(/\p{Cc}/gu, ' ')}`;
    return scalar;
  }
  // Under the failsafe schema a plain scalar is written as it was typed.
  const document = new Document(convert(tree), { schema: 'failsafe' });
  return document.toString({ lineWidth: 0, doubleQuotedAsJSON: true });
}

function text(value: string, plain: boolean): YamlScalar {
  const isBlock = /\n/.test(value) && /^[^\s]/.test(value) && !/\r|[ \t]\n*$|\n\n$/.test(value);
  const quotes = /["\\]/.test(value) && !/\p{Cc}/u.test(value) ? 'QUOTE_SINGLE' : 'QUOTE_DOUBLE';
  const type = isBlock ? 'BLOCK_LITERAL' : plain && !/\p{Cc}/u.test(value) ? 'PLAIN' : quotes;
  return Object.assign(new YamlScalar(value), { type });
}

/** A number that JSON would spell another way, such as 210.290, stays text. */
export function toData(node: YamlNode): unknown {
  if (node.kind === 'null') return null;
  if (node.kind === 'list') return node.items.map(toData);
  if (node.kind === 'map') return Object.fromEntries([...node.entries].map(([key, { value }]) => [key, toData(value)]));
  const value = node.plain ? inferScalar(node.text) : node.text;
  if (typeof value === 'string' || typeof value === 'boolean') return value;
  return String(Number(node.text)) === node.text ? Number(node.text) : node.text;
}

/** The same shape as `toData`, with `FILE:LINE` for each value. */
export function originsOf(tree: MapNode): unknown {
  return toData(mapScalars(tree, (scalar) => ({ ...scalar, text: originOf(scalar.at), plain: false })));
}
