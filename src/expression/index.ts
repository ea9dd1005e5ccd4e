export { valuesEqual } from './comparison.ts';
export { fromJson, toJson } from './json.ts';
export { withKnownSizes } from './library/sizes.ts';
export { lazyMapping, mappingOf, overlay } from './mappings.ts';
export { inferScalar, isNan, nonFiniteOf } from './numbers.ts';
export { compileTemplate } from './template.ts';
export { toText, wordsOf } from './text.ts';
export * from './types.ts';
export { isTruthy } from './values.ts';
