import type { Text } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import { compileLogPattern, groupsOf } from './python-regex.ts';
import { type Deferred, defer, parseInteger, type Reader } from './reader.ts';
import { isTemplate, textOf } from './text.ts';
import { entriesOf, positionOf, type Scalar } from './tree.ts';

const CHECKS = ['tcp_port', 'http_get', 'http_post', 'log_watch'] as const;
export const MAX_PORT = 65_535;

export function readProbes(specs: Format.ProbeList | undefined): Deferred<Probe>[] {
  return [specs ?? []].flat().map((spec) => defer(spec, (read) => readProbe(spec, read)));
}

export type Probe = ReturnType<typeof readProbe>;

function readProbe(spec: Format.Probe, read: Reader) {
  return {
    check: readCheck(spec, read),
    delay: read.duration(spec.delay) ?? 0,
    /** The deadline of a readiness probe, from launch; 0 means none. */
    timeout: read.duration(spec.timeout) ?? 1200,
    eachCheckTimeout: read.duration(spec.each_check_timeout) ?? 30,
    interval: read.duration(spec.interval) ?? 5,
    successThreshold: read.integer(spec.success_threshold) ?? 1,
    failureThreshold: read.integer(spec.failure_threshold) ?? 3,
  } as const;
}

export type ProbeCheck =
  | { readonly type: 'tcp_port'; readonly port: number; readonly host?: string; readonly onNode: 'first' | 'each' }
  | {
      readonly type: 'http_get' | 'http_post';
      readonly url: string;
      readonly headers: Readonly<Record<string, string>>;
      readonly body?: string;
    }
  | { readonly type: 'log_watch'; readonly pattern: RegExp; readonly matchCount: number; readonly logger?: string };

function readCheck(spec: Format.Probe, read: Reader): ProbeCheck {
  const given = CHECKS.filter((key) => spec[key]);
  if (given.length !== 1) {
    const found = given.length > 1 ? `; this one has ${given.join(' and ')}` : '';
    read.problems.error(`A probe needs exactly one of ${CHECKS.join(', ')}${found}.`, positionOf(spec, given[1]));
  }
  if (spec.log_watch) {
    const { regex_pattern, match_pattern, match_count, logger } = spec.log_watch;
    // sflow's compose writes both.
    if (!regex_pattern === !match_pattern && (!regex_pattern || regex_pattern.text !== match_pattern?.text)) {
      read.problems.error(
        '"log_watch" needs either "regex_pattern" or "match_pattern".',
        positionOf(spec, 'log_watch'),
      );
    }
    const pattern = read.regex(regex_pattern ?? match_pattern, compileLogPattern) ?? /$^/;
    return { type: 'log_watch', pattern, matchCount: read.integer(match_count) ?? 1, logger: read.word(logger) };
  }
  const request = spec.http_get ?? spec.http_post;
  if (request) {
    return {
      type: spec.http_get ? 'http_get' : 'http_post',
      url: read.matching(request.url, 'an http:// or https:// address', /^https?:\/\//i) ?? '',
      headers: read.stringsByName(request.headers),
      body: read.string(spec.http_post?.body),
    };
  }
  const { port, host, on_node } = spec.tcp_port ?? {};
  return {
    type: 'tcp_port',
    port: read.integer(port, 1, MAX_PORT) ?? 0,
    host: read.word(host),
    onNode: on_node?.text ?? 'first',
  };
}

/** Its `pattern` is in the format of Python's `parse`. */
export type OutputPattern = ReturnType<typeof readOutputs>[number];

export function readOutputs(specs: Format.Task['outputs'], read: Reader) {
  return (specs ?? []).map((spec) => {
    if (spec.metrics)
      read.problems.warn('"metrics" has no effect: the pattern names the values.', positionOf(spec, 'metrics'));
    return { pattern: read.string(spec.pattern) ?? '', source: spec.source?.text ?? 'stdout', at: spec.pattern.at };
  });
}

export type ResultSource = { readonly file: Text } | { readonly patterns: readonly ResultPattern[] };

export function readResult(spec: Format.Result | undefined, read: Reader): ResultSource | undefined {
  if (!spec) return undefined;
  const { file, patterns } = spec;
  const entries = entriesOf(spec).filter(
    ({ name }) => !((file || patterns) && name === 'source' && spec.source?.text === 'log'),
  );
  if ((file || patterns) && entries.length > 1) {
    read.problems.error(
      '"result" takes one of: "file", "patterns", or names with regular expressions.',
      entries[1]?.at,
    );
  }
  if (file) {
    if (!file.text.endsWith('.json') && !(isTemplate(file) && file.text.endsWith('}}'))) {
      read.problems.error('"result.file" must end in .json. For a value called "file", use "patterns".', file.at);
    }
    return { file: textOf(file) };
  }
  if (!patterns)
    return { patterns: entries.map(({ name, spec: regex }) => readPattern(name, { regex: regex as Scalar }, read)) };
  const seen = new Set<string>();
  for (const { name } of patterns) {
    if (seen.has(name.text)) read.problems.error(`There are two results called "${name.text}".`, name.at);
    seen.add(name.text);
  }
  return { patterns: patterns.map((pattern) => readPattern(pattern.name.text, pattern, read)) };
}

export type ResultPattern = ReturnType<typeof readPattern>;

function readPattern(name: string, spec: Omit<Format.ResultPattern, 'name'>, read: Reader) {
  const regex = read.regex(spec.regex);
  const written = read.word(spec.group);
  const group = written === undefined ? undefined : (parseInteger(written) ?? written);
  if (regex && group !== undefined && !groupsOf(regex).includes(group)) {
    read.problems.error(`The regular expression has no group "${group}".`, spec.group?.at);
  }
  return {
    name,
    regex: regex ?? /$^/,
    group,
    type: spec.type?.text ?? 'auto',
    unit: read.string(spec.unit),
    aggregate: spec.aggregate?.text ?? 'last',
    required: read.boolean(spec.required) ?? false,
  } as const;
}
