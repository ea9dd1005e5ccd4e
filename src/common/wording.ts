import { stripVTControlCharacters } from 'node:util';
import { formatDuration } from './quantities.ts';
import { localIso } from './words.ts';

/** Control characters other than a tab, and the marks that reverse the direction of text. */
const UNSAFE = /(?!\t)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** A line that cannot steer a terminal: colours are dropped, and other control characters are spelt out. */
export function printable(line: string): string {
  return cleanLine(line).replace(UNSAFE, (character) => {
    const code = character.charCodeAt(0);
    return code > 255 ? `\\u${code.toString(16)}` : `\\x${code.toString(16).padStart(2, '0')}`;
  });
}

/** Text of any number of lines, made printable, as one. */
export function oneLine(text: string): string {
  return printable(text.trim().replace(/\s*[\n\t]\s*/g, ' '));
}

export function indented(lines: readonly string[]): string[] {
  return lines.flatMap((line) => line.split('\n')).map((line) => line && `  ${line}`);
}

/** A title above its lines, or nothing if there are none. */
export function titled(title: string, lines: readonly string[]): string[] {
  return lines.length > 0 ? [title, ...indented(lines)] : [];
}

/** The first lines, and how many more there are. `hint` follows that number. */
export function firstLines(lines: readonly string[], most: number, hint = ''): readonly string[] {
  return lines.length > most ? [...lines.slice(0, most), `and ${lines.length - most} more${hint}`] : lines;
}

/** Values behind their labels, in one column. A label with no lines is left out. */
export function labelled(entries: Readonly<Record<string, string | readonly string[] | undefined>>): string[] {
  const rows = Object.entries(entries).map(([label, value]) => ({ label, lines: [value || []].flat() }));
  const width = Math.max(0, ...rows.map(({ label, lines }) => (lines.length > 0 ? label.length : 0))) + 2;
  return rows.flatMap(({ label, lines }) => lines.map((line, at) => (at === 0 ? label : '').padEnd(width) + line));
}

/** Blocks of lines with a blank line between them. Empty blocks are left out. */
export function paragraphs(...blocks: (readonly string[])[]): string[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, at) => (at === 0 ? block : ['', ...block]));
}

export function isoTime(at: number): string {
  return new Date(at).toISOString();
}

/** `2027-01-02 09:15:00`, in local time. */
export function localTime(iso: string): string {
  return localIso(new Date(iso)).slice(0, 19).replace('T', ' ');
}

/** Clocks of two hosts may differ, so it is never negative. */
export function timeSince(iso: string): string {
  return formatDuration(Math.max(1, Math.round((Date.now() - Date.parse(iso)) / 1000)));
}

export function cleanLine(line: string): string {
  return (line.includes('\x1b') ? stripVTControlCharacters(line) : line).trimEnd();
}

/** For the text of an SVG or HTML element. Not for an attribute. */
export function escaped(text: string): string {
  return text.replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
}
