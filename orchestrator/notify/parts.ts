// The labelled parts that a message is made of, in Slack and in an email.
import { countWords, FIRST_SCREEN_WORDS, fitPassages, type Passage } from '../../lib/summary/word-budget.js';
import { clip, number, stripControls } from '../../lib/util/text.js';

/** Plain text, never empty. The limits here keep a whole message within Slack's size limits. */
export interface Part {
  label: string;
  text: string;
  style?: 'code' | 'link';
}

export interface Summary {
  title: string;
  parts: Part[];
  footer: string;
  /** The whole text of the parts that were cut or left out. */
  overflow: Part[];
}

export interface MessagePassage extends Passage {
  style?: Part['style'];
}

const MAX_LISTED = 8;
/** For a mention, and an approval's buttons. */
const RESERVED_WORDS = 10;

/** As much of the passages as fits in a first message. The `whole` parts follow them, and are never cut. */
export function fitSummary(
  { title, footer }: Pick<Summary, 'title' | 'footer'>,
  passages: MessagePassage[],
  whole: Part[] = [],
): Summary {
  const taken = [title, footer, ...whole.flatMap(({ label, text }) => [label, text])].join(' ');
  const fitted = fitPassages(passages, FIRST_SCREEN_WORDS - RESERVED_WORDS - countWords(taken));
  const parts = fitted.flatMap(({ label, items, isList, style }) =>
    part(label, items.join(isList ? '\n' : ' '), 2500, style),
  );
  const overflow = fitted.flatMap(({ label, lead, rest = [], isCut, isList, style }) => {
    const all = lead ? [lead, ...rest] : rest;
    if (!isCut) return [];
    return isList ? list(label, all) : part(label, all.join(' '), 2000, style);
  });
  return { title, parts: [...parts, ...whole], footer, overflow };
}

export function part(label: string, text: string | undefined, limit: number, style?: Part['style']): Part[] {
  const shown = clean(text ?? '', limit);
  return shown ? [{ label, text: shown, style }] : [];
}

export function list(label: string, items: string[] = [], max = MAX_LISTED): Part[] {
  const lines = items.slice(0, max).map((item) => `• ${line(item, Math.floor(2400 / max))}`);
  if (items.length > max) lines.push(`and ${number(items.length - max)} more`);
  return lines.length > 0 ? [{ label, text: lines.join('\n') }] : [];
}

export function link(label: string, address = ''): Part[] {
  const url = URL.parse(address);
  if (!url || !/^https?:$/.test(url.protocol) || url.href.length > 1000) return [];
  return part(label, url.href, 1000, 'link');
}

export function line(text: string, limit: number): string {
  return clean(text, limit).replace(/\s+/g, ' ');
}

function clean(text: string, limit: number): string {
  return clip(stripControls(clip(text, limit * 10)).trim(), limit);
}
