import type { History } from '../journal/history.ts';
import { Ownership } from '../products/ownership.ts';
import { createScopes, plannedSurroundings } from '../recipe/scopes.ts';
import type { Recipe, Scopes } from '../recipe/types.ts';
import { Contents } from './digests.ts';
import { Graph } from './graph.ts';
import { Identities } from './identities.ts';
import { Inputs, type InputsByTask, inputsByTask } from './inputs.ts';
import { Inspector } from './inspector.ts';
import { Lists } from './lists.ts';
import { FileSets } from './named-files.ts';
import { outlineOf } from './outline.ts';
import { Outputs } from './outputs.ts';
import { PathGuard } from './path-guard.ts';
import { Places } from './places.ts';
import { Requirements } from './requirements.ts';
import { Versions } from './versions.ts';

/** A recipe laid over a journal: the graph, where things are, and the means to compare both with the disk. */
export class Layout {
  readonly graph: Graph;
  readonly identities: Identities;
  /** With artifacts at their sources and placeholder nodes. */
  readonly places: Places;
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

  static async of(recipe: Recipe, history: History, runDir: string): Promise<Layout> {
    const scopes = createScopes(recipe, plannedSurroundings(runDir));
    const contents = new Contents(history);
    const findings = await inputsByTask(recipe, scopes, runDir, contents);
    return new Layout(recipe, history, findings, contents, scopes, runDir);
  }

  private constructor(
    readonly recipe: Recipe,
    readonly history: History,
    readonly findings: InputsByTask,
    readonly contents: Contents,
    scopes: Scopes,
    runDir: string,
  ) {
    this.graph = new Graph(outlineOf(recipe, scopes, findings, history.state), history.state);
    this.fileSets = new FileSets(recipe, this.graph, history, contents);
    this.identities = new Identities(this.graph);
    this.places = new Places(recipe, this.graph, scopes, runDir);
    this.inputs = new Inputs(this.places, history, findings, contents);
    this.requirements = new Requirements(this.places, this.identities, history);
    this.lists = new Lists(this.places, history);
    this.rootLists = this.graph.whole.children.flatMap((kind) => {
      const { source } = this.places.declarationOf(kind);
      return 'file' in source && !kind.lister ? [this.places.listPath(kind, 0, source.file)] : [];
    });
    const inputs = [...findings.values()].flatMap(({ paths }) => paths);
    const files = recipe.settings.tracksFiles ? [...new Set([...recipe.files, ...this.rootLists, ...inputs])] : [];
    this.guard = new PathGuard(this.places, files);
    this.outputs = new Outputs(this.places, this.identities, this.guard, history);
    this.ownership = new Ownership(history);
    this.inspector = new Inspector(this.places, this.identities, history, this.outputs, this.ownership);
    this.versions = new Versions(this.identities, history);
  }
}
