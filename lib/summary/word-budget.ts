// Keeps what a person reads first within a number of words, whatever its parts hold.
import { clip, number, stripControls } from '../util/text.js';

/** Of a pull request, a message or a terminal's report. Code and links to the detail come on top. */
export const FIRST_SCREEN_WORDS = 150;

/** A very long word counts as several, so that text without spaces is cut too. */
const WORD = /\S{1,50}/gu;
const MAX_CHARACTERS = 1000;
const MAX_LIST_ITEMS = 3;
const LEAD_WORDS = 35;
/** Every lead gets this many before the essential ones take theirs. */
const MIN_LEAD_WORDS = 5;

/** One labelled part of a summary, as plain text. */
export interface Passage {
  label: string;
  /** Always shown, and cut if there is no room. */
  lead?: string;
  /** Each is shown whole if there is room, in this order. */
  rest?: string[];
  /** It says how many of its items are left out. */
  isList?: boolean;
  /** Further items of a list, which are only counted. */
  folded?: number;
  /** Its lead is short, and would mislead if it were cut, so it gets its words first. */
  isEssential?: boolean;
}

export type Fitted<T extends Passage> = T & { items: string[]; isCut: boolean };

export function countWords(text: string): number {
  return text.match(WORD)?.length ?? 0;
}

export function clipWords(text: string, limit: number): string {
  const last = [...text.matchAll(WORD)][limit - 1];
  if (limit >= countWords(text)) return text;
  return last ? `${text.slice(0, last.index + last[0].length).replace(/[.,;:…]$/, '')}…` : '';
}

/** Never inside a `span`, or after a common abbreviation. */
export function splitSentences(text: string): string[] {
  const sentence = /(?:`[^`\n]{0,300}`|\b(?:e\.g|i\.e|vs)\.|[^])+?(?:[.!?](?=\s)|(?=\n\s*\n)|$)/g;
  return (clip(text, 20 * MAX_CHARACTERS).match(sentence) ?? [])
    .map((each) => each.replace(/\s+/g, ' ').trim())
    .filter(Boolean);
}

/** Free text, which leads with as many sentences as make a short paragraph. */
export function textPassage(label: string, text = ''): Passage {
  const [first = '', ...rest] = splitSentences(text);
  let lead = first;
  while (rest[0] && countWords(`${lead} ${rest[0]}`) <= LEAD_WORDS) lead += ` ${rest.shift()}`;
  return { label, lead, rest };
}

export function listPassage(label: string, [lead, ...rest]: string[]): Passage {
  return { label, lead, rest, isList: true };
}

/**
 * At most `limit` words, labels included. The leads share the words evenly, the essential ones first. What remains
 * goes to the other items, one from each passage in turn. A passage with nothing to show has no items.
 */
export function fitPassages<T extends Passage>(passages: T[], limit: number): Fitted<T>[] {
  const clean = (text: string) => clip(stripControls(text).trim(), MAX_CHARACTERS);
  const drafts = passages.map((passage) => {
    const lead = clean(passage.lead ?? '');
    const waiting = (passage.rest ?? []).map(clean).filter(Boolean);
    const overhead =
      countWords(passage.label) + (passage.isList && (waiting.length > 0 || passage.folded) ? 2 : 0);
    return { passage, lead, waiting, overhead, words: 0, added: [] as string[] };
  });
  let left = drafts.reduce((words, { lead, overhead }) => words - (lead ? overhead : 0), limit);

  function shareOut(give: (draft: (typeof drafts)[number]) => boolean): void {
    for (let open = drafts; open.length > 0;) open = open.filter(give);
  }
  for (const isEssential of [true, false]) {
    shareOut((draft) => {
      const isTurn = Boolean(draft.passage.isEssential) === isEssential || draft.words < MIN_LEAD_WORDS;
      if (!isTurn || left <= 0 || draft.words === countWords(draft.lead)) return false;
      draft.words++;
      left--;
      return true;
    });
  }
  shareOut(({ passage, lead, waiting, added, overhead }) => {
    const cost = countWords(waiting[0] ?? '') + (lead || added.length > 0 ? 0 : overhead);
    const isFull = passage.isList && added.length + (lead ? 1 : 0) === MAX_LIST_ITEMS;
    if (waiting.length === 0 || isFull || cost > left) return false;
    added.push(...waiting.splice(0, 1));
    left -= cost;
    return true;
  });

  return drafts.map(({ passage, lead, words, added, waiting }) => {
    const items = [clipWords(lead, words), ...added].filter(Boolean);
    const isCut = waiting.length > 0 || items.some((item) => item.endsWith('…')) || (!!lead && words === 0);
    const more = waiting.length + (passage.folded ?? 0);
    if (passage.isList && items.length > 0 && more > 0) items.push(`${items.pop()} (${number(more)} more)`);
    return { ...passage, items, isCut };
  });
}
