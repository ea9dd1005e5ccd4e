import type { PartRow, ReasonRow } from '../../report/losses.ts';
import type { CardData } from '../types.ts';

/** The cards behind something that was picked elsewhere on the page. */
export interface Focus {
  readonly label: string;
  matches(card: CardData): boolean;
}

/** Either typed words or a focus narrow the cards, never both, so that neither can hide what the other asks for. */
export type Filter = string | Focus;

export function onTask(task: string): Focus {
  return { label: `of ${task}`, matches: (card) => card.task === task && card.state === 'failed' };
}

/** `blocker` is known even where it lies beyond a task of the whole campaign, which no card's `blocks` reaches. */
export function onUnit(kind: string, id: string, blocker: string | undefined): Focus {
  return {
    label: `that hold up ${kind} ${id}`,
    matches: (card) =>
      card.state === 'failed' &&
      ((card.kind === kind && card.unit === id) ||
        card.unitTask === blocker ||
        blockedUnits(card).some(([other, ids]) => other === kind && ids.includes(id))),
  };
}

export function onWarnedUnit(kind: string, id: string): Focus {
  return { label: `of ${kind} ${id}`, matches: (card) => card.kind === kind && card.unit === id };
}

/** `row` is its place among the page's reasons. */
export function onReason({ task, reason }: ReasonRow, row: number): Focus {
  return { label: `of ${task} like “${reason}”`, matches: ({ reasonRows }) => reasonRows.includes(row) };
}

export function onLoss({ task }: Pick<PartRow, 'task'>, unit: string): Focus {
  return { label: `of ${task}[${unit}]`, matches: (card) => card.task === task && card.unit === unit };
}

function blockedUnits({ blocks }: CardData): [string, readonly string[]][] {
  return Object.entries(blocks?.units ?? {});
}

export function wordsOf(query: string): string[] {
  return query.toLowerCase().split(/\s+/).filter(Boolean);
}

/** Gives a function that finds the cards which have every word, in their text or as a selector that means them. */
export function searchOver(
  cards: readonly CardData[],
  reasons: readonly ReasonRow[],
): (words: readonly string[]) => CardData[] {
  const entries = cards.map((card) => {
    const selectors = selectorsOf(card).map((selector) => selector.toLowerCase());
    return { card, selectors, text: [...selectors, textOf(card, reasons)].join('\n') };
  });
  const known = new Set(entries.flatMap(({ selectors }) => selectors));
  const testOf = (word: string): ((entry: (typeof entries)[number]) => boolean) => {
    // A whole `sample=s1` does not mean s10 as well.
    if (known.has(word)) return ({ selectors }) => selectors.includes(word);
    if (!/^[\w.*-]+[=[].*\*|^[\w.-]*\*[\w.*-]*(\[|$)/.test(word)) return ({ text }) => text.includes(word);
    const glob = new RegExp(`^${word.split(/\*+/).map(literal).join('.*')}$`);
    return ({ card, selectors }) => [card.task.toLowerCase(), ...selectors].some((one) => glob.test(one));
  };
  return (words) => {
    const tests = words.map(testOf);
    return entries.filter((entry) => tests.every((passes) => passes(entry))).map(({ card }) => card);
  };
}

export function literal(text: string): string {
  return text.replace(/[^\w]/g, '\\$&');
}

/** As the command line takes them, with those of the units that it blocks. */
function selectorsOf(card: CardData): string[] {
  const { instance, unitTask, task, kind, unit } = card;
  if (!kind) return blockedSelectors(card);
  const id = unit.slice(unit.lastIndexOf('/') + 1);
  return [
    instance,
    unitTask,
    `${task}[${id}]`,
    `${kind}=${unit}`,
    `${kind}=${id}`,
    ...card.factors,
    ...blockedSelectors(card),
  ];
}

function blockedSelectors(card: CardData): string[] {
  return blockedUnits(card).flatMap(([kind, ids]) => ids.map((id) => `${kind}=${id}`));
}

/** The log's path is left out, since a word in the workspace's name would match every card. */
function textOf(card: CardData, rows: readonly ReasonRow[]): string {
  const { instance, state, cause, message, line, host, shortfalls, reasons, reasonRows, lines, blocks } = card;
  const alike = reasonRows.map((row) => rows[row]?.reason);
  return [instance, state, cause, message, line?.command, host, shortfalls, reasons, alike, lines, blocks?.tasks]
    .flat()
    .join('\n')
    .toLowerCase();
}

export interface LinksToFailures {
  showFailures(focus: Focus): void;
}
