/** For the text of an SVG or HTML element. Not for an attribute. */
export function escaped(text: string): string {
  return text.replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
