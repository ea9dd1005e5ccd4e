import { join } from 'node:path';
import { type Context, contextOf } from './contexts.ts';
import { needsCampaign, type Problems } from './diagnostics.ts';
import type * as Format from './generated/format.ts';
import type { TaskVariables } from './reach.ts';
import { Reader } from './reader.ts';
import { Scopes } from './scopes.ts';
import type { Artifact, Recipe, Surroundings, Variable } from './types.ts';

export type Declared = Pick<Recipe, 'name' | 'workspaceDir' | 'outputDir' | 'variables' | 'artifacts' | 'backends'>;

/** Evaluates a recipe while it loads, before there is an allocation or a run folder. */
export class Evaluator {
  private readonly scopes: Scopes;

  constructor(
    readonly recipe: Declared,
    private readonly isCampaign: boolean,
    readonly problems: Problems,
    nodesOf: Surroundings['nodesOf'],
  ) {
    const runDir = join(recipe.outputDir, '_dry_run', recipe.name);
    this.scopes = new Scopes(recipe, { nodesOf, runDir });
  }

  reader(context: Context, task?: TaskVariables): Reader {
    return new Reader(this.problems, this.scopes.of(task), { context, strict: this.isCampaign });
  }

  topLevel(): Reader {
    const context = contextOf(this.recipe);
    return new Reader(this.problems, this.scopes.topLevel(), { context, strict: this.isCampaign });
  }

  /** Comes before anything is evaluated, so that a failure is explained by the misspelt name behind it. */
  checkNames(variables: Iterable<Variable>, task?: TaskVariables): void {
    const read = this.reader(contextOf(this.recipe, task), task);
    for (const { texts } of variables) for (const text of texts) read.check(text);
  }

  checkValues(variables: Iterable<Variable>, task?: TaskVariables): void {
    for (const variable of variables) this.problems.attempt(() => this.scopes.evaluate(variable, task));
  }

  /** The artifact, with `freeze` and `tracked` settled. */
  checkArtifact(artifact: Artifact, spec: Format.Artifact): Artifact {
    const { problems } = this;
    const read = this.reader(contextOf(this.recipe));
    const scheme = read.check(artifact.uri) ? problems.attempt(() => this.scopes.locate(artifact))?.scheme : undefined;
    if (scheme === '')
      problems.warn('This URI has no scheme, so it stays plain text. For a path, write fs://PATH.', artifact.uri.at);
    if (artifact.content) {
      read.evaluate(artifact.content);
      if (scheme !== undefined && scheme !== 'file')
        problems.error('Only a file:// artifact can have "content".', artifact.content.at);
    }
    const freeze = read.boolean(spec.freeze) ?? false;
    if (freeze && !this.isCampaign) problems.error(needsCampaign('freeze'), spec.freeze?.at);
    if (freeze && scheme !== undefined && (artifact.content || (scheme !== 'fs' && scheme !== 'file'))) {
      problems.error(
        '"freeze" copies a file or folder that exists: an fs:// path, or a file:// one without "content".',
        spec.freeze?.at,
      );
    }
    const trackLocation = read.boolean(spec.track_location) ?? false;
    if (trackLocation && !this.isCampaign) problems.error(needsCampaign('track_location'), spec.track_location?.at);
    if (trackLocation && scheme !== undefined && scheme !== 'fs')
      problems.error('"track_location" is for an fs:// path.', spec.track_location?.at);
    return { ...artifact, freeze, trackLocation, tracked: read.boolean(spec.tracked) ?? true };
  }
}
