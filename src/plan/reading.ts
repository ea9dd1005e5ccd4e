import { getOrCreate } from '../common/collections.ts';
import { looksSecret } from '../common/secrets.ts';
import { type Reference, toText } from '../expression/index.ts';
import { namedBy, textsOf, type Viewpoint, variableNamed } from '../recipe/reach.ts';
import type { Scopes } from '../recipe/scopes.ts';
import type { Artifact, Recipe, Task, Text, Variable } from '../recipe/types.ts';

/** All that one task's scripts and environment read, however indirectly. */
export interface TaskReads {
  /** Those whose values enter identity, with what stands for the value. */
  readonly variables: ReadonlyMap<string, string>;
  /** The named inputs whose paths it reads, as written. */
  readonly inputs: ReadonlyMap<string, string>;
  readonly artifacts: ReadonlySet<Artifact>;
  /** Among them, what is read of units, replicas, results and the other contexts. */
  readonly references: readonly Reference[];
  readonly texts: readonly Text[];
  /** The names that the shell is asked to expand, as `$NAME`. */
  readonly shellNames: ReadonlySet<string>;
}

const SHELL_NAME = /\$\{?[#!]?([A-Za-z_]\w*)|\(\(([^\n]*?)\)\)/g;

/** A JSONata reference ends at the variable, so only the source shows that its domain is what is read. */
const READS_DOMAIN = /\.domain\b|\[\s*['"]domain['"]/;

/** With `only`, what those texts of the task read. */
export function readingOf(recipe: Recipe, task: Task, scopes: Scopes, only?: readonly Text[]): TaskReads {
  return new ReadsFinder(recipe, task, scopes, only);
}

export function isPerUnit(text: Text): boolean {
  return text.references.some(({ path }) => path[0] === 'unit' || path[0] === 'replica');
}

/** The names that bash would expand in this text. */
export function shellNamesIn(source: string): string[] {
  return [...source.matchAll(SHELL_NAME)].flatMap(
    ([, plain, arithmetic]) => plain ?? arithmetic?.match(/[A-Za-z_]\w*/g) ?? [],
  );
}

class ReadsFinder implements TaskReads {
  readonly variables = new Map<string, string>();
  readonly inputs = new Map<string, string>();
  readonly artifacts = new Set<Artifact>();
  readonly references: Reference[] = [];
  readonly texts: Text[] = [];
  readonly shellNames = new Set<string>();
  private readonly seen = new Set<Variable>();
  private readonly countsByValue = new Map<Variable, boolean>();
  private readonly own: Viewpoint;
  private readonly sweep: ReadonlyMap<string, unknown> | undefined;

  constructor(
    private readonly recipe: Recipe,
    private readonly task: Task,
    private readonly scopes: Scopes,
    only: readonly Text[] | undefined,
  ) {
    const { setup, script, env, replicas, operator, variables } = task;
    this.own = { level: 'task', task };
    this.sweep = replicas?.sweep(0);
    for (const text of only ?? []) this.readText(text, this.own);
    if (only) return;
    // An image that all units share is rendered instead, and counts by its name or its content.
    const texts = [...setup, ...script, ...env.values(), ...operator.image.filter(isPerUnit)];
    for (const text of replicas?.split ? [...texts, replicas.split] : texts) this.readText(text, this.own);
    for (const { source } of [...setup, ...script]) this.readShell(source);
    if (!recipe.settings.exportsAll) return;
    // A plain recipe exports every variable and artifact, so any program may read them.
    for (const target of [...recipe.variables.values(), ...variables.values(), ...recipe.artifacts])
      this.read(target, this.own);
  }

  private readText(text: Text, viewpoint: Viewpoint): void {
    const { references, source } = text;
    this.texts.push(text);
    for (const reference of references) {
      this.references.push(reference);
      if (reference.path[0] === 'inputs') this.readInput(reference.path[1]);
      for (const target of namedBy(reference, this.recipe, viewpoint)) {
        this.read(target, viewpoint);
        if ('domain' in target && target.tracked && target.domain.length > 0 && READS_DOMAIN.test(source))
          this.variables.set(`${this.labelOf(target)}.domain`, toText(target.domain));
      }
    }
  }

  /** The script is given the input's paths, so they count as well as its content. */
  private readInput(wanted: string | null | undefined): void {
    for (const [name, { texts }] of this.task.namedInputs ?? []) {
      if ((wanted && wanted !== name) || this.inputs.has(name)) continue;
      this.inputs.set(name, texts.map(({ source }) => source).join(' '));
      for (const text of texts) this.readText(text, this.own);
    }
  }

  private readShell(source: string): void {
    for (const name of shellNamesIn(source)) {
      if (this.shellNames.has(name)) continue;
      this.shellNames.add(name);
      if (this.task.env.has(name)) continue;
      const target =
        variableNamed(name, this.recipe, this.own) ?? this.recipe.artifacts.find((known) => known.name === name);
      if (target) this.read(target, this.own);
    }
  }

  private read(target: Variable | Artifact, viewpoint: Viewpoint): void {
    if ('uri' in target) this.readArtifact(target);
    else if (!this.isSwept(target, viewpoint)) this.readVariable(target);
  }

  private readArtifact(artifact: Artifact): void {
    if (this.artifacts.has(artifact)) return;
    this.artifacts.add(artifact);
    if (!artifact.freeze) for (const [text, viewpoint] of textsOf(artifact)) this.readText(text, viewpoint);
  }

  private readVariable(variable: Variable): void {
    if (this.seen.has(variable)) return;
    this.seen.add(variable);
    const value = this.isVisible(variable) ? this.scopes.variableText(variable.name, this.task) : undefined;
    this.readShell(value ?? variable.source);
    if (!variable.tracked) return;
    const isValue = value !== undefined && this.mayCountByValue(variable);
    this.variables.set(this.labelOf(variable), isValue ? value : variable.source);
    if (!isValue) for (const [text, viewpoint] of textsOf(variable, this.task)) this.readText(text, viewpoint);
  }

  /**
   * Not if it rests on the caller's environment, a location, a sweep or an untracked variable, which must not count,
   * nor on a secret, which the journal would then hold under another name. It counts as written, with what it reads.
   */
  private mayCountByValue(variable: Variable): boolean {
    return getOrCreate(this.countsByValue, variable, () => {
      // A computed name may mean any variable, so the walk can come back to this one.
      this.countsByValue.set(variable, false);
      const isPlain = (read: Variable | Artifact, viewpoint: Viewpoint): boolean =>
        'domain' in read &&
        read.tracked &&
        !this.isSwept(read, viewpoint) &&
        !looksSecret(read.name, read.source) &&
        this.mayCountByValue(read);
      return textsOf(variable, this.task).every(([{ references }, viewpoint]) =>
        references.every((reference) => {
          const targets = namedBy(reference, this.recipe, viewpoint);
          return (
            (targets.length > 0 || reference.path[0] === 'variables') &&
            targets.every((read) => isPlain(read, viewpoint))
          );
        }),
      );
    });
  }

  /** A sweep's values count for each replica apart. Only the task's own expressions and variables see them. */
  private isSwept(variable: Variable, { level, self }: Viewpoint): boolean {
    return level === 'task' && variable !== self?.hides && this.sweep?.has(variable.name) === true;
  }

  private isVisible(variable: Variable): boolean {
    return variableNamed(variable.name, this.recipe, this.own) === variable;
  }

  private labelOf(variable: Variable): string {
    return this.isVisible(variable) ? variable.name : `${variable.level}-level ${variable.name}`;
  }
}
