import type { History } from '../journal/history.ts';
import { Ownership } from '../products/ownership.ts';
import { ifEvaluable } from '../recipe/diagnostics.ts';
import { Scopes } from '../recipe/scopes.ts';
import type { Recipe } from '../recipe/types.ts';
import { FileHasher } from './file-hasher.ts';
import { Graph } from './graph.ts';
import { Identities } from './identities.ts';
import { Inputs, type InputsByTask, inputsByTask } from './inputs.ts';
import { Inspector } from './inspector.ts';
import { InstanceSettings } from './instance-settings.ts';
import { Lists } from './lists.ts';
import { FileSets } from './named-files.ts';
import { outlineOf } from './outline.ts';
import { Outputs } from './outputs.ts';
import { PathGuard } from './path-guard.ts';
import { Requirements } from './requirements.ts';
import { Resolver } from './resolver.ts';
import { Values } from './values.ts';
import { Versions } from './versions.ts';

/** A recipe laid over a journal: the graph, where things are, and the means to compare both with the disk. */
export class Workflow {
  readonly graph: Graph;
  readonly identities: Identities;
  /** With artifacts at their sources and placeholder nodes. */
  readonly resolver: Resolver;
  readonly settings: InstanceSettings;
  readonly inputs: Inputs;
  readonly outputs: Outputs;
  readonly ownership: Ownership;
  readonly inspector: Inspector;
  readonly versions: Versions;
  readonly requirements: Requirements;
  readonly lists: Lists;
  readonly guard: PathGuard;
  readonly fileSets: FileSets;
  /** The files of the lists that the user keeps. */
  readonly rootLists: string[];

  static async of(recipe: Recipe, history: History, runDir: string): Promise<Workflow> {
    const scopes = new Scopes(recipe, { runDir });
    const hasher = new FileHasher(history);
    const findings = await inputsByTask(recipe, scopes, runDir, hasher);
    return new Workflow(recipe, history, findings, hasher, scopes, runDir);
  }

  private constructor(
    readonly recipe: Recipe,
    readonly history: History,
    readonly findings: InputsByTask,
    readonly hasher: FileHasher,
    scopes: Scopes,
    runDir: string,
  ) {
    this.graph = new Graph(outlineOf(recipe, scopes, findings, history.state), history.state);
    this.fileSets = new FileSets(recipe, this.graph, history, hasher, {
      dataFolders: recipe.artifacts.filter(({ trackLocation }) => trackLocation).map((one) => scopes.locate(one).path),
      isProduct: (path) => this.guard.isProduct(path),
    });
    this.identities = new Identities(this.graph, (unitTask) =>
      ifEvaluable(() => this.settings.runs(this.graph.instance(unitTask))),
    );
    this.resolver = new Resolver(recipe, this.identities, scopes, runDir);
    const values = new Values(this.resolver, history);
    this.settings = new InstanceSettings(this.resolver, values);
    this.inputs = new Inputs(this.resolver, history, findings, hasher);
    this.requirements = new Requirements(this.resolver, this.identities, history, values);
    this.lists = new Lists(this.resolver, history);
    this.rootLists = this.graph.listed.flatMap((kind) => {
      const { source } = this.resolver.declarationOf(kind);
      const isOne =
        'file' in source && !kind.lister && !source.file.references.some(({ path }) => path[0] === 'parent');
      return isOne ? [this.resolver.listPath(kind, 0, source.file)] : [];
    });
    const inputs = [...findings.values()].flatMap(({ paths }) => paths);
    const files = recipe.settings.tracksFiles ? [...new Set([...recipe.files, ...this.rootLists, ...inputs])] : [];
    this.guard = new PathGuard(this.resolver, files);
    this.outputs = new Outputs(this.resolver, this.identities, this.guard, history);
    this.ownership = new Ownership(history);
    this.inspector = new Inspector(this.resolver, this.settings, history, this.outputs, this.ownership);
    this.versions = new Versions(this.identities, history);
  }
}
