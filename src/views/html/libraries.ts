/** The build puts here what it made of `page/`, and keeps this file out of the main bundle. */
declare const BUILT_PAGE: { readonly script: string; readonly style: string };

export const { script, style } = BUILT_PAGE;
