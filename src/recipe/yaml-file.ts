import {
  isAlias,
  isMap,
  isScalar,
  LineCounter,
  type ParsedNode,
  parseDocument,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { grouped } from '../common/words.ts';
import { fail, type Problems } from './diagnostics.ts';
import type { Entry, MapNode, Scalar, YamlNode } from './tree.ts';
import type { Position } from './types.ts';

const MAX_ALIASED_VALUES = 200_000;
/** A long text counts as one value for each so many characters. */
const CHARACTERS_PER_VALUE = 100;
const MAX_DEPTH = 100;
const STANDARD_TAG = 'tag:yaml.org,2002:';
const QUOTE_IT = 'If this is one text, put it in quotes or in a "|" block.';

export interface Source {
  /** As messages show it. */
  readonly name: string;
  readonly dir: string;
  readonly text: string;
}

/** Reads one YAML document, with aliases and `<<` merges resolved. */
export function parseYaml(source: Source, problems: Problems): YamlNode {
  return new YamlReader(source, problems).read();
}

/** How many values these scalars count as, towards a limit. */
export function valuesIn(scalars: readonly Scalar[]): number {
  return scalars.reduce((sum, { text }) => sum + 1 + Math.floor(text.length / CHARACTERS_PER_VALUE), 0);
}

class YamlReader {
  private readonly text: string;
  private readonly lines: readonly string[];
  private readonly lineCounter = new LineCounter();
  private readonly anchors = new Map<string, { node: YamlNode; values: number }>();
  private values = 0;
  private aliasedValues = 0;

  constructor(
    private readonly source: Source,
    private readonly problems: Problems,
  ) {
    this.text = source.text.replace(/\r\n?/g, '\n');
    this.lines = this.text.split('\n');
  }

  read(): YamlNode {
    // The failsafe schema keeps every scalar as text, so 210.290 and 12:00:00 survive.
    const options = { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter: this.lineCounter };
    const { errors, contents } = parseDocument(this.text, options);
    // Later errors mostly follow from the first.
    const [error] = errors;
    if (!error) return this.convert(contents, 0, 0);
    const at = this.position(error.pos[0]);
    if (error.code === 'MULTIPLE_DOCS') fail('A recipe file holds one YAML document. Remove this "---".', at);
    if (error.code === 'RESOURCE_EXHAUSTION') this.tooDeep(at);
    fail(`Invalid YAML: ${error.message}.${hintFor(error, at.sourceLine)}`, at);
  }

  private position(offset: number): Position {
    const { line, col } = this.lineCounter.linePos(offset);
    return { file: this.source.name, line: line || 1, column: col || 1, sourceLine: this.lines[line - 1] ?? '' };
  }

  private tooDeep(at: Position): never {
    fail(`This is nested deeper than the limit of ${MAX_DEPTH} levels.`, at);
  }

  private convert(yaml: ParsedNode | null, fallbackOffset: number, depth: number, holdsLines = false): YamlNode {
    const at = this.position(yaml?.range[0] ?? fallbackOffset);
    if (!yaml) return { kind: 'null', at };
    if (depth > MAX_DEPTH) this.tooDeep(at);
    if (isAlias(yaml)) return this.alias(yaml.source, at);
    if (yaml.tag && !yaml.tag.startsWith(STANDARD_TAG)) {
      this.problems.error(`YAML reads "${yaml.tag}" as a tag, and would drop it. ${QUOTE_IT}`, at);
    }
    const before = this.values++;
    let node: YamlNode;
    if (isScalar(yaml)) {
      const text = yaml.source;
      const plain = yaml.type === 'PLAIN' && yaml.tag !== `${STANDARD_TAG}str`;
      const start = yaml.type?.startsWith('BLOCK') ? this.text.indexOf('\n', yaml.range[0]) : yaml.range[0];
      const locate = (offset: number): Position => this.locate(text, offset, start, yaml.range[1]) ?? at;
      this.values += Math.floor(text.length / CHARACTERS_PER_VALUE);
      if (text.includes('\0')) this.problems.error('A text cannot hold a NUL character.', at);
      const isNull = plain && /^(|~|null|Null|NULL)$/.test(text);
      node = isNull
        ? { kind: 'null', at, isBlank: text === '' }
        : { kind: 'scalar', text, plain, at, dir: this.source.dir, locate };
    } else if (isMap(yaml)) {
      node = this.mapping(yaml, at, depth);
    } else {
      const items = yaml.items.map(
        (item) => (holdsLines && this.line(item)) || this.convert(item, yaml.range[0], depth + 1),
      );
      node = { kind: 'list', items, at };
    }
    if (yaml.anchor) this.anchors.set(yaml.anchor, { node, values: this.values - before });
    return node;
  }

  /** YAML reads `- echo "rate: 5"` as a mapping of one entry. In a script it is the line that was typed. */
  private line(yaml: ParsedNode): YamlNode | undefined {
    const only = isMap(yaml) && !yaml.flow && yaml.items.length === 1 && yaml.items[0];
    if (!only) return undefined;
    const { key, value } = only;
    const [start, end] = [key.range[0], (value ?? key).range[1]];
    const typed = this.text.slice(start, end).trim();
    if (typed.includes('\n') && !(isScalar(value) && value.type === 'PLAIN')) return undefined;
    const [text, at] = [typed.replace(/\s*\n\s*/g, ' '), this.position(start)];
    const locate = (offset: number): Position => this.locate(text, offset, start, end) ?? at;
    this.values += 1 + Math.floor(text.length / CHARACTERS_PER_VALUE);
    return { kind: 'scalar', text, plain: true, at, dir: this.source.dir, locate };
  }

  private alias(name: string, at: Position): YamlNode {
    const anchor = this.anchors.get(name) ?? fail(`No anchor &${name} is complete before this alias. ${QUOTE_IT}`, at);
    this.values += anchor.values;
    this.aliasedValues += anchor.values;
    if (this.aliasedValues > MAX_ALIASED_VALUES) {
      fail(`YAML aliases expand to more than the limit of ${grouped(MAX_ALIASED_VALUES)} values.`, at);
    }
    return anchor.node;
  }

  private mapping(yaml: YAMLMap.Parsed, at: Position, depth: number): MapNode {
    const entries = new Map<string, Entry>();
    const own = new Set<string>();
    for (const pair of yaml.items) {
      const key = this.convert(pair.key, yaml.range[0], depth + 1);
      const holdsLines = key.kind === 'scalar' && ['script', 'setup', 'preflight', 'on_finish'].includes(key.text);
      const value = this.convert(pair.value, pair.key?.range[0] ?? yaml.range[0], depth + 1, holdsLines);
      if (key.kind !== 'scalar') {
        const hint = key.kind === 'map' ? ' An expression is written ${{ }}, with the dollar sign.' : '';
        this.problems.error(`A key must be a name.${hint}`, key.at);
      } else if (key.plain && key.text === '<<') {
        for (const merged of value.kind === 'list' ? value.items : [value]) {
          if (merged.kind !== 'map') fail('"<<" takes a mapping or a list of mappings.', key.at);
          for (const [name, entry] of merged.entries) if (!entries.has(name)) entries.set(name, entry);
        }
      } else {
        if (own.has(key.text)) {
          const repeat = `"${key.text}" is also set on line ${entries.get(key.text)?.keyAt.line}`;
          this.problems.doubt(
            { warning: `${repeat}; this later value is used.`, refusal: `${repeat}. Keep only one of the two.` },
            key.at,
          );
        }
        own.add(key.text);
        entries.set(key.text, { keyAt: key.at, value });
      }
    }
    return { kind: 'map', entries, at };
  }

  /** Follows a scalar's visible characters through the file, past the quotes, escapes and indents that it lost. */
  private locate(text: string, offset: number, start: number, end: number): Position | undefined {
    let found = start - 1;
    for (const character of text.slice(0, offset + 1).replace(/\s/g, '')) {
      found = this.text.indexOf(character, found + 1);
      if (found < 0 || found >= end) return undefined;
    }
    return found < start ? undefined : this.position(found);
  }
}

function hintFor({ code, message }: YAMLError, line: string): string {
  if (line.includes('\u00a0')) return ' This line holds a no-break space, which YAML does not count as a blank.';
  if (line.startsWith('```')) return ' Remove the Markdown fence around the recipe.';
  if (/^(Unexpected|Missing ,)/.test(message) && /[[{].*\$\{/.test(line)) {
    return ' Inside [ ] or { }, a text that holds ${{ }} needs quotes.';
  }
  if (code === 'TAB_AS_INDENT') return ' Indent with spaces.';
  if (code === 'BAD_INDENT' || message.includes('without - indicator'))
    return ' Indent this line as far as the keys that it belongs with.';
  return code === 'BLOCK_AS_IMPLICIT_KEY' || code === 'BAD_SCALAR_START' ? ` ${QUOTE_IT}` : '';
}
