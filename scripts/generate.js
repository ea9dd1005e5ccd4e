// Generates the validator and the types from schema/recipe.schema.json and the definitions that it refers to.
import { mkdirSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { schemaFiles, wholeSchema } from './schema.js';

const folder = new URL('../src/recipe/generated/', import.meta.url);
const modified = (url) => statSync(url, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const changed = Math.max(...schemaFiles.map(modified), modified(new URL(import.meta.url)));

/** The schema of a whole, merged recipe, each part passed through `rewrite`. */
function readSchema(rewrite) {
  return wholeSchema((key, value) =>
    value?.constructor === Object && !['properties', 'onceMerged'].includes(key) ? rewrite(strict(value)) : value,
  );
}

/** The files describe any one fragment, for editors. Merging leaves no null, and brings `onceMerged` into force. */
function strict({ title, description, examples, $comment, onceMerged, ...own }) {
  const part = { ...own, ...onceMerged };
  if (part.discriminator) [part.oneOf, part.anyOf] = [part.anyOf, null];
  if (part.enum) part.enum = part.enum.filter((choice) => choice !== null);
  if (part.type) part.type = [part.type].flat().filter((type) => type !== 'null');
  if (part.type?.length === 1) [part.type] = part.type;
  return Object.fromEntries(Object.entries(part).filter(([, value]) => value !== null));
}

/** The code reads a recipe after merging: short forms are spelt out, and every scalar has its position. */
function asMerged(part) {
  const types = [part.type].flat();
  const choices = part.enum ?? (part.const && [part.const]);
  if (choices) return { tsType: `Scalar<${choices.map((choice) => `'${choice}'`).join(' | ')}>` };
  if (types.includes('array') && part.minItems) return { ...part, type: 'array' };
  if (types.includes('object')) return { ...part, type: 'object', items: undefined };
  if (types.includes('string')) return { tsType: types.includes('array') ? 'Scalar | Scalar[]' : 'Scalar' };
  return part;
}

/** The validator sees every scalar as text, so one check serves all the scalar keys of a mapping. */
function withOneScalarCheck(part) {
  const isScalar = (key) => /\/(text|word|integer|number|boolean|size|duration)$/.test(part.properties[key].$ref);
  const keys = Object.keys(part.properties ?? {}).filter(isScalar);
  if (keys.length === 0) return part;
  const properties = { ...part.properties, ...Object.fromEntries(keys.map((key) => [key, true])) };
  return { ...part, properties, patternProperties: { [`^(${keys.join('|')})$`]: { type: 'string' } } };
}

async function validator() {
  const { Ajv } = await import('ajv');
  const { default: standalone } = await import('ajv/dist/standalone/index.js');
  const ajv = new Ajv({
    allErrors: true,
    allowMatchingProperties: true,
    allowUnionTypes: true,
    discriminator: true,
    inlineRefs: false,
    loopRequired: 1,
    messages: false,
    verbose: true,
    code: { source: true, esm: true },
  }).addSchema(readSchema(withOneScalarCheck), 'recipe');
  const code = standalone(ajv, { validateRecipe: 'recipe', validateOperator: 'recipe#/definitions/operator' });
  return `// @ts-nocheck\n${code}\n`;
}

async function types() {
  const { compile } = await import('json-schema-to-typescript');
  return compile(readSchema(asMerged), 'RecipeFile', {
    bannerComment: "// @ts-nocheck\nimport type { Scalar } from '../tree.ts';",
    format: false,
    ignoreMinAndMaxItems: true,
  });
}

for (const [name, generate] of Object.entries({ 'validate.ts': validator, 'format.ts': types })) {
  const file = new URL(name, folder);
  if (modified(file) > changed) continue;
  // Renamed into place, so that a build running beside this one never reads half a file.
  const draft = new URL(`${name}.${process.pid}`, folder);
  mkdirSync(folder, { recursive: true });
  writeFileSync(draft, await generate());
  renameSync(draft, file);
}
