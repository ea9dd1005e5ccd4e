// A Workflow Run RO-Crate, to version 0.5 of the profile: https://w3id.org/ro/wfrun/workflow/0.5

import { closeSync, mkdirSync, openSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { basename, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { version } from '../../package.json';
import { getOrCreate } from '../common/collections.ts';
import { ifKnown, UserError } from '../common/errors.ts';
import { draftOf, ifPresent, textIfPresent, writeWhole } from '../common/files.ts';
import { orNothing } from '../common/system-errors.ts';
import { isoTime } from '../common/wording.ts';
import { maskedResolver } from '../inspect/masking.ts';
import { Flag } from '../journal/ledger.ts';
import type { EndRecord } from '../journal/records.ts';
import { isTarget } from '../plan/goals.ts';
import type { Instance, UnitTask } from '../plan/graph.ts';
import type { Workflow } from '../plan/workflow.ts';
import { concealIn } from '../recipe/concealed.ts';
import type { RecipeRequest } from '../recipe/types.ts';
import { type Redact, redactorOfRun } from '../views/html/redaction.ts';
import { carriesData, upstreamOf } from './chain.ts';
import { type InputFile, lastSuccessOf, type MadeProduct, Makings } from './makings.ts';
import { recipeWithoutSecrets } from './shared-recipe.ts';

const [METADATA, WORKFLOW, README] = ['ro-crate-metadata.json', 'workflow.yaml', 'README.md'];
const README_MARK = 'This folder is a Workflow Run RO-Crate, written by "spflow report --crate".';
const WORKFLOW_PROFILE = 'https://w3id.org/workflowhub/workflow-ro-crate/1.0';
const PROFILES = [
  ['https://w3id.org/ro/wfrun/process/0.5', 'Process Run Crate', '0.5'],
  ['https://w3id.org/ro/wfrun/workflow/0.5', 'Workflow Run Crate', '0.5'],
  [WORKFLOW_PROFILE, 'Workflow RO-Crate', '1.0'],
] as const;
const CONTEXT = ['https://w3id.org/ro/crate/1.1/context', 'https://w3id.org/ro/terms/workflow-run/context'];
const [COMPLETED, FAILED] = ['Completed', 'Failed'].map((status) => ({
  '@id': `http://schema.org/${status}ActionStatus`,
}));

interface Entity {
  readonly '@id': string;
  readonly '@type': string | readonly string[];
  readonly [property: string]: unknown;
}

const to = (id: string): { '@id': string } => ({ '@id': id });
const local = (...parts: string[]): string => `#${parts.map(encodeURIComponent).join('/')}`;

/** Of the chosen unit tasks and all that they stand on, or else of the whole campaign. Gives the number of instances. */
export async function writeCrate(
  dir: string,
  workflow: Workflow,
  request: RecipeRequest,
  chosen: readonly UnitTask[] | undefined,
): Promise<number> {
  const { recipe, graph, history } = workflow;
  if (!history.state.run) throw new UserError(`${recipe.name} has not been run, so there is no provenance to write.`);
  checkIsFree(dir);
  const hide = await redactorOfRun(undefined, recipe, []);
  const redact: Redact = (text) => hide(concealIn(text));
  const crate = new Crate(workflow, redact);
  const unitTasks = chosen
    ? upstreamOf(workflow, chosen).reverse()
    : graph.stages.flatMap((stage) => graph.unitTasksOf(stage));
  mkdirSync(dir, { recursive: true });
  // First, since it marks the folder as ours.
  writeWhole(
    join(dir, README),
    `# ${recipe.name}\n\n${README_MARK}\n\n\`${WORKFLOW}\` is the recipe, with its fragments merged and its secrets left out. \`${METADATA}\` says what each\ntask read and made. The data stay where they were made, and are referred to by their paths.\n`,
  );
  writeWhole(join(dir, WORKFLOW), recipeWithoutSecrets(request, recipe, redact));
  writeGraph(join(dir, METADATA), crate.entities(unitTasks));
  return crate.actions.length;
}

function checkIsFree(dir: string): void {
  const taken = (ifPresent(dir, () => readdirSync(dir)) ?? []).filter((name) =>
    [METADATA, WORKFLOW, README].includes(name),
  );
  const readme = join(dir, README);
  if (taken.length > 0 && !textIfPresent(readme)?.includes(README_MARK))
    throw new UserError(`${dir} holds a ${taken[0]} that spflow did not write. Name a new folder.`);
}

/** An entity a line, since the whole can be longer than a string may be. */
function writeGraph(path: string, entities: Iterable<Entity>): void {
  const draft = draftOf(path);
  const file = openSync(draft, 'w');
  try {
    let text = `{"@context":${JSON.stringify(CONTEXT)},"@graph":[`;
    let separator = '\n';
    for (const entity of entities) {
      text += separator + JSON.stringify(entity);
      separator = ',\n';
      if (text.length < 1 << 20) continue;
      writeFileSync(file, text);
      text = '';
    }
    writeFileSync(file, `${text}\n]}\n`);
    renameSync(draft, path);
  } finally {
    closeSync(file);
    rmSync(draft, { force: true });
  }
}

class Crate {
  readonly actions: string[] = [];
  private readonly makings: Makings;
  /** The ids of the data entities so far, and of those that the workflow as a whole read and made. */
  private readonly files = new Set<string>();
  private readonly inputs = new Set<string>();
  private readonly results = new Set<string>();
  private readonly images = new Set<string>();
  private readonly folderOutputs = new Set<string>();
  private readonly isFolder = new Map<string, boolean>();
  /** By instance, the ids of its products. */
  private readonly made = new Map<string, Map<string, string>>();
  private readonly span: { from?: string; to?: string } = {};
  private unfinished = 0;

  constructor(
    private readonly workflow: Workflow,
    private readonly redact: Redact,
  ) {
    this.makings = new Makings(workflow);
  }

  /** `unitTasks` each come after those that they read. The root comes last, as it lists all the rest. */
  *entities(unitTasks: readonly UnitTask[]): Generator<Entity> {
    const { graph, resolver } = this.workflow;
    yield {
      '@id': METADATA,
      '@type': 'CreativeWork',
      about: to('./'),
      conformsTo: ['https://w3id.org/ro/crate/1.1', WORKFLOW_PROFILE].map(to),
    };
    for (const [id, name, release] of PROFILES) yield { '@id': id, '@type': 'CreativeWork', name, version: release };
    yield { '@id': README, '@type': 'File', name: README, about: to('./'), encodingFormat: 'text/markdown' };
    yield { '@id': '#spflow', '@type': 'ComputerLanguage', name: 'spflow', version };
    // A container may know no name for its user.
    yield { '@id': '#user', '@type': 'Person', name: orNothing(userInfo)?.username ?? `user ${process.getuid?.()}` };
    for (const unitTask of unitTasks)
      for (const instance of graph.instancesOf(unitTask, resolver)) yield* this.actionOf(instance);
    yield* this.workflowAndRun();
  }

  private *actionOf(instance: Instance): Generator<Entity> {
    const { graph, resolver, identities, history } = this.workflow;
    const { stage, unitTask, replica, name } = instance;
    const common = {
      '@id': local('run', name),
      '@type': 'CreateAction',
      name,
      instrument: to(local('task', stage.name)),
      agent: to('#user'),
    };
    const isCurrent = identities.isInstanceCurrent(unitTask, replica);
    if (!isCurrent && isTarget(stage)) this.unfinished++;
    const making = instance.has(Flag.skipped) ? undefined : this.makings.of(lastSuccessOf(instance));
    const failed =
      !making && instance.has(Flag.failed) ? history.recordAt<EndRecord>(instance.cell('endAt')) : undefined;
    if (making || failed) this.actions.push(common['@id']);
    // A message may quote the log, which may show a secret.
    if (failed) yield { ...common, endTime: isoTime(failed.at), actionStatus: FAILED, error: failed.failure?.cause };
    if (!making) return;

    const read = new Set<string>();
    for (const file of making.inputs) read.add(yield* this.inputFile(file));
    graph.forEachDependency(unitTask, (dependency, link) => {
      for (const other of carriesData(link) && !making.adopted ? graph.instancesOf(dependency, resolver) : [])
        for (const product of link.reads)
          read.add(this.made.get(other.name)?.get(link.to.products[product]?.name ?? '') ?? '');
    });
    read.delete('');
    const made = new Map<string, string>();
    for (const [index, product] of making.products.entries())
      made.set(
        product.name,
        yield* this.productFile(instance, product, isTarget(stage) && stage.checked.includes(index)),
      );
    this.made.set(name, made);
    const { started, ended } = making;
    if (!this.span.from || (started ?? ended) < this.span.from) this.span.from = started ?? ended;
    if (!this.span.to || ended > this.span.to) this.span.to = ended;
    yield {
      ...common,
      description: making.adopted ? 'Made elsewhere, and adopted.' : this.redact(making.script),
      startTime: started,
      endTime: ended,
      actionStatus: COMPLETED,
      containerImage: making.edited.length === 0 ? yield* this.imageOf(instance) : undefined,
      object: [...read].map(to),
      result: [...made.values()].map(to),
    };
  }

  private *inputFile({ path: given, digest }: InputFile): Generator<Entity, string> {
    const path = this.redact(given);
    const isFolder = getOrCreate(
      this.isFolder,
      path,
      () => ifPresent(path, () => statSync(path))?.isDirectory() === true,
    );
    const id = path.startsWith('/') ? pathToFileURL(path).href + (isFolder ? '/' : '') : encodeURI(path);
    this.inputs.add(id);
    if (!this.files.has(id))
      yield { '@id': id, '@type': isFolder ? 'Dataset' : 'File', name: basename(path), identifier: digest };
    this.files.add(id);
    return id;
  }

  /** One that is gone is no part of the crate's data, and has an id of the crate's own. */
  private *productFile({ name, stage }: Instance, product: MadeProduct, isResult: boolean): Generator<Entity, string> {
    const { path, state, bytes, digest, is_folder: isFolder } = product;
    const isThere = state === 'in_place';
    const id = isThere ? pathToFileURL(path).href + (isFolder ? '/' : '') : local('product', name, product.name);
    if (this.files.has(id)) return id;
    if (isThere) this.files.add(id);
    if (isResult) this.results.add(id);
    yield {
      '@id': id,
      '@type': isThere ? (isFolder ? 'Dataset' : 'File') : 'CreativeWork',
      name: basename(path),
      alternateName: isThere ? undefined : path,
      description: isThere ? undefined : `It has since been ${state}.`,
      contentSize: bytes?.toString(),
      identifier: digest,
      exampleOfWork: isResult ? to(local('output', stage.name, product.name)) : undefined,
    };
    if (isFolder) this.folderOutputs.add(local('output', stage.name, product.name));
    return id;
  }

  private *imageOf(instance: Instance): Generator<Entity, { '@id': string } | undefined> {
    const { resolver } = this.workflow;
    const { operator } = resolver.taskOf(instance.stage);
    const [text] = operator.image;
    const image = text && ifKnown(() => this.redact(text.render(resolver.scopeOf(instance))));
    if (!image) return undefined;
    const id = local('image', image);
    const kind = /\.sif$/.test(image) ? 'SIFImage' : 'DockerImage';
    const isKnown = kind === 'SIFImage' || operator.type !== 'apptainer' || image.startsWith('docker://');
    const additionalType = isKnown ? to(`https://w3id.org/ro/terms/workflow-run#${kind}`) : undefined;
    if (!this.images.has(id)) yield { '@id': id, '@type': 'ContainerImage', name: image, additionalType };
    this.images.add(id);
    return to(id);
  }

  private *workflowAndRun(): Generator<Entity> {
    const { recipe, graph, history } = this.workflow;
    const { scopes } = maskedResolver(this.workflow);
    const variables = [...recipe.variables.keys()];
    for (const name of variables) {
      const text = this.redact(ifKnown(() => scopes.variableText(name)) ?? '');
      const additionalType = /^-?\d+$/.test(text) ? 'Integer' : /^(true|false)$/i.test(text) ? 'Boolean' : 'Text';
      yield { '@id': local('variable', name), '@type': 'FormalParameter', name, additionalType };
      yield {
        '@id': local('value', name),
        '@type': 'PropertyValue',
        name,
        value: text,
        exampleOfWork: to(local('variable', name)),
      };
    }
    const outputs: string[] = [];
    for (const stage of graph.declared) {
      yield {
        '@id': local('task', stage.name),
        '@type': 'SoftwareApplication',
        name: stage.name,
        softwareVersion: stage.definition.toString(16),
      };
      for (const { name } of isTarget(stage) ? stage.checked.flatMap((index) => stage.products[index] ?? []) : []) {
        const id = local('output', stage.name, name);
        outputs.push(id);
        yield {
          '@id': id,
          '@type': 'FormalParameter',
          name: `${stage.name}.${name}`,
          additionalType: this.folderOutputs.has(id) ? 'Dataset' : 'File',
        };
      }
    }
    yield {
      '@id': WORKFLOW,
      '@type': ['File', 'SoftwareSourceCode', 'ComputationalWorkflow'],
      name: recipe.name,
      encodingFormat: 'application/yaml',
      programmingLanguage: to('#spflow'),
      hasPart: graph.declared.map(({ name }) => to(local('task', name))),
      input: variables.map((name) => to(local('variable', name))),
      output: outputs.map(to),
    };
    const run = local('run', history.state.run?.id ?? '', 'whole');
    yield {
      '@id': run,
      '@type': 'CreateAction',
      name: `Run of ${recipe.name}`,
      description: `The work of all its runs that still stands, by spflow ${version}.`,
      instrument: to(WORKFLOW),
      agent: to('#user'),
      startTime: this.span.from,
      endTime: this.span.to,
      actionStatus: this.unfinished > 0 ? FAILED : COMPLETED,
      error:
        this.unfinished > 0
          ? `Instances of its last tasks that are unfinished or out of date: ${this.unfinished}.`
          : undefined,
      object: [...this.inputs, ...variables.map((name) => local('value', name))].map(to),
      result: [...this.results].map(to),
    };
    yield {
      '@id': './',
      '@type': 'Dataset',
      conformsTo: PROFILES.map(([id]) => to(id)),
      name: `Provenance of ${recipe.name}`,
      description: `How the products of the workflow ${recipe.name} were made.`,
      datePublished: isoTime(Date.now()),
      // The profile requires one, and this is WorkflowHub's word for none.
      license: 'notspecified',
      mainEntity: to(WORKFLOW),
      hasPart: [WORKFLOW, README, ...this.files].map(to),
      mentions: [run, ...this.actions].map(to),
    };
  }
}
