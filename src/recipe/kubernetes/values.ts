import { inferScalar, toJson } from '../../expression/index.ts';
import type { Reader } from '../reader.ts';
import { isTemplate, textOf } from '../text.ts';
import { nodeOf, type Scalar, type YamlNode } from '../tree.ts';

export type Fields = Readonly<Record<string, unknown>>;
export type Labels = Readonly<Record<string, string>>;

const QUANTITY = 'a Kubernetes quantity such as 4, 500m or 16Gi';
/** Kubernetes takes only text under these keys, however it looks. */
const TEXT_KEYS = new Set(['name', 'value', 'values', 'key', 'command', 'args', 'nodeSelector', 'matchLabels']);

/** Fields that go to Kubernetes as they are written, with YAML's types. */
export function readFields(spec: object | undefined, read: Reader): Fields | undefined {
  return spec && fieldsOf(spec, read);
}

export function fieldsOf(spec: object, read: Reader): Fields {
  return dataOf(nodeOf(spec), false, read) as Fields;
}

export function readItems(spec: readonly object[] | undefined, read: Reader): Fields[] | undefined {
  return spec?.map((item) => fieldsOf(item, read));
}

function dataOf(node: YamlNode, isText: boolean, read: Reader): unknown {
  if (node.kind === 'null') return undefined;
  if (node.kind === 'list') return node.items.map((item) => dataOf(item, isText, read));
  if (node.kind === 'map') {
    return Object.fromEntries(
      [...node.entries].map(([key, { value }]) => [key, dataOf(value, isText || TEXT_KEYS.has(key), read)]),
    );
  }
  if (isText || (!node.plain && !isTemplate(node))) return read.string(node);
  // File modes are written in octal.
  if (/^0[0-7]{3}$/.test(node.text)) return Number.parseInt(node.text, 8);
  return toJson((isTemplate(node) ? read.evaluate(textOf(node)) : inferScalar(node.text)) ?? null) ?? undefined;
}

export function readQuantity(scalar: Scalar | undefined, read: Reader): string | undefined {
  return read.parse(scalar, QUANTITY, (text) => (parseQuantity(text) === undefined ? undefined : text));
}

export function readBytes(scalar: Scalar | undefined, read: Reader): number | undefined {
  const bytes = read.parse(scalar, QUANTITY, parseQuantity);
  return bytes && Math.floor(bytes);
}

export function readPullPolicy(scalar: Scalar | undefined, read: Reader): string | undefined {
  return read.choice(scalar, ['Always', 'IfNotPresent', 'Never']);
}

const POWERS = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];

/** The number that `16Gi`, `500m` or `1e3` stands for. Unlike in Slurm, a bare `G` is decimal. */
export function parseQuantity(text: string): number | undefined {
  const [, digits, exponent, unit = ''] =
    /^\+?(\d+\.?\d*|\.\d+)(?:([eE][+-]?\d+)|([numkMGTPE]|[KMGTPE]i))?$/.exec(text) ?? [];
  if (digits === undefined) return undefined;
  if (exponent) return Number(digits + exponent);
  const power = POWERS.indexOf(unit.charAt(0).replace('K', 'k')) - POWERS.indexOf('');
  return unit.endsWith('i') ? Number(digits) * 1024 ** power : Number(`${digits}e${3 * power}`);
}
