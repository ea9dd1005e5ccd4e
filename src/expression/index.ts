export { valuesEqual } from './comparison.ts';
export { fromJson, toJson } from './json.ts';
export { lazyMapping, mappingOf, overlay } from './mappings.ts';
export { inferScalar } from './numbers.ts';
export { compileTemplate } from './template.ts';
export { toText } from './text.ts';
export * from './types.ts';
export { isTruthy } from './values.ts';
