// The parser gives positions only for names. The rest are found among the tokens, by brackets and keywords.
import type { ast } from '@polyglot-sql/sdk';
import { toIdentifier, type Token, tokenEnd, words } from '../../../sql/tokens.js';
import { ParseError, type Span } from './tree.js';

/** Token positions, the second of which is past the last token. */
export type Range = [from: number, to: number];

export const SET_OPERATORS = words('union except intersect minus');
const OPENERS = words('( [ {');
const CLOSERS = words(') ] }');

export class Layout {
  private readonly keys: string[];
  private readonly closers = new Map<number, number>();
  private readonly byStart: Map<number, number>;

  constructor(
    readonly tokens: Token[],
    /** For each token's offset in the text that the parser was given, its offset in the file. */
    private readonly origins = new Map<number, number>(),
    /** The macros that were taken out of the tokens. */
    private readonly skipped: Span[] = [],
  ) {
    this.keys = tokens.map(keyOf);
    this.byStart = new Map(tokens.map(({ start }, at) => [start, at]));
    const open: number[] = [];
    for (const [at, key] of this.keys.entries()) {
      const endsCase = key === 'end' && this.isKeyword(at) && this.key(open.at(-1) ?? -1) === 'case';
      if (OPENERS.has(key) || (key === 'case' && this.isKeyword(at))) open.push(at);
      else if (CLOSERS.has(key) || endsCase) this.closers.set(open.pop() ?? -1, at);
    }
  }

  /** The keyword or symbol there, in lower case. */
  key(at: number): string {
    return this.keys[at] ?? '';
  }

  /** The position after a token, or after all that it opens: a pair of brackets, or CASE to END. */
  after(at: number): number {
    return (this.closers.get(at) ?? at) + 1;
  }

  /** What is between the brackets that open there. */
  inside(at: number): Range {
    return [at + 1, this.after(at) - 1];
  }

  isBracketed([from, to]: Range): boolean {
    return this.key(from) === '(' && this.after(from) === to;
  }

  /** Whether the bracket holds a query, as `((select 1) union (select 2))` does and `((select 1) + 2)` does not. */
  opensQuery(at: number): boolean {
    if (this.key(at) !== '(') return false;
    if (['select', 'with', 'from'].includes(this.key(at + 1))) return true;
    const next = this.key(this.after(at + 1));
    return (SET_OPERATORS.has(next) || [')', 'order', 'limit'].includes(next)) && this.opensQuery(at + 1);
  }

  span([from, to]: Range): Span {
    const start = this.tokens[from]?.start ?? tokenEnd(this.tokens.at(-1));
    return { start, end: to > from ? tokenEnd(this.tokens[to - 1]) : start };
  }

  /** With the macros right after it, which may continue it. */
  openSpan(range: Range): Span {
    const { start, end } = this.span(range);
    const next = this.tokens[range[1]]?.start ?? Infinity;
    const last = this.skipped.findLast((macro) => macro.start >= end && macro.end <= next);
    return { start, end: last?.end ?? end };
  }

  /** Where the macros right before a token start, or else the token. */
  openStart(at: number): number {
    const { start } = this.span([at, at]);
    const previous = tokenEnd(this.tokens[at - 1]);
    return this.skipped.find((macro) => macro.start >= previous && macro.end <= start)?.start ?? start;
  }

  /** The tokens with single spaces between them, and keywords in lower case. */
  text([from, to]: Range): string {
    return this.tokens
      .slice(from, to)
      .map((token) => keyOf(token) || token.text)
      .join(' ');
  }

  /** The positions of these keywords or symbols, outside all brackets. */
  find([from, to]: Range, wanted: string[] | ((key: string, at: number) => boolean)): number[] {
    const found: number[] = [];
    for (let at = from; at < to; at = this.after(at)) {
      const isWanted = Array.isArray(wanted) ? wanted.includes(this.key(at)) : wanted(this.key(at), at);
      if (isWanted && (at === from || this.isKeyword(at))) found.push(at);
    }
    return found;
  }

  /** The members of a list. The commas of a type such as `struct<a int, b int>` do not count. */
  members(range: Range): Range[] {
    let depth = 0;
    const commas = this.find(range, (key, at) => {
      if (key === '<' && ['struct', 'array', 'map'].includes(this.key(at - 1))) depth++;
      else if (key === '>' && depth > 0) depth--;
      return key === ',' && depth === 0;
    });
    return cut(range, commas);
  }

  /** The token that one of the parser's spans starts at. */
  position(span: Span | null | undefined): number | undefined {
    return span && span.end > span.start ? this.byStart.get(this.origins.get(span.start) ?? -1) : undefined;
  }

  /** In lower case, and as the file spells it, since the parser may have been shown another word. */
  name({ name, span }: ast.Identifier): string {
    return toIdentifier(this.tokens[this.position(span) ?? -1]) ?? name.toLowerCase();
  }

  /** Gives each of the parser's nodes its tokens. */
  pair<Node, Read>(nodes: Node[], ranges: Range[], read: (node: Node, range: Range) => Read): Read[] {
    if (nodes.length !== ranges.length) this.fail(ranges[0]?.[0] ?? 0);
    return nodes.map((node, at) => read(node, ranges[at] ?? [0, 0]));
  }

  fail(at: number): never {
    throw new ParseError('midwatch cannot follow the syntax here', this.span([at, at]).start);
  }

  /** In `a.end`, `a:from` and `as case` the word is a name. */
  private isKeyword(at: number): boolean {
    if (this.tokens[at]?.kind !== 'word') return true;
    const isPath = this.key(at - 1) === ':' && tokenEnd(this.tokens[at - 1]) === this.tokens[at]?.start;
    return !isPath && this.key(at - 1) !== '.' && this.key(at - 1) !== 'as';
  }
}

export const keyOf = (token: Token | undefined) =>
  token?.kind === 'word' || token?.kind === 'symbol' ? token.text.toLowerCase() : '';

/** The ranges between these separators. */
export function cut([from, to]: Range, separators: number[]): Range[] {
  return [from - 1, ...separators].map((before, at) => [before + 1, separators[at] ?? to]);
}

export const isEmpty = ([from, to]: Range) => to <= from;
export const holds = ([from, to]: Range, at: number | undefined) => at !== undefined && from <= at && at < to;
