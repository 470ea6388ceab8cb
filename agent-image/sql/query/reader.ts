// The tree has positions for names only. The rest is located among the tokens, by brackets and keywords.
import type { Grammar } from '../parser.js';
import { is, type Token, tokenEnd } from '../tokens.js';
import type { Cte, Mark, Query, Range, Select } from './model.js';
import { isName, type Name, type Tree, walk } from './tree.js';

/** What a part of a query can see. */
export interface Context {
  ctes: ReadonlyMap<string, Cte>;
  outer?: Select;
}

type ReadQuery = (reader: Reader, node: Tree, range: Range, context: Context) => Query;

export const contains = ({ from, to }: Range, at: number) => from <= at && at < to;

/** The state of reading one statement. */
export class Reader {
  readonly selects: Select[] = [];
  readonly unions: Query[][] = [];
  readonly tables: string[][] = [];
  readonly marks = new Map<number, Mark>();
  readonly names = new Set<number>();
  readonly closers = new Map<number, number>();
  readonly aggregates = new Set<string>();
  /** For each token, the bracket that it is in. */
  private readonly openers: (number | undefined)[] = [];

  constructor(
    readonly tokens: Token[],
    readonly grammar: Grammar,
    tree: Tree,
    private readonly read: ReadQuery,
  ) {
    const open: number[] = [];
    for (const [at, token] of tokens.entries()) {
      this.openers.push(open.at(-1));
      if (is(token, '(', '[', '{')) open.push(at);
      else if (is(token, ')', ']', '}')) this.closers.set(open.pop() ?? -1, at);
    }
    walk(tree, (value) => {
      if (isName(value) && value.span) this.names.add(this.indexAt(value.span.start));
    });
  }

  readQuery(node: Tree, range: Range, context: Context): Query {
    return this.read(this, node, range, context);
  }

  /** The token that holds an offset, or -1. */
  indexAt(offset: number | undefined): number {
    let [low, high] = [0, this.tokens.length];
    while (offset !== undefined && low < high) {
      const middle = (low + high) >> 1;
      if (tokenEnd(this.tokens[middle]) <= offset) low = middle + 1;
      else if ((this.tokens[middle]?.start ?? 0) > offset) high = middle;
      else return middle;
    }
    return -1;
  }

  tokensAt(names: Name[]): Token[] {
    return names.flatMap(({ span }) => this.tokens[this.indexAt(span?.start)] ?? []);
  }

  /** Many keywords can also be names. */
  isKeyword(at: number, ...keywords: string[]): boolean {
    return is(this.tokens[at], ...keywords) && !this.names.has(at) && !is(this.tokens[at - 1], '.', ':');
  }

  /** The index after a token, or after the brackets that it opens. */
  next(at: number): number {
    return (this.closers.get(at) ?? at) + 1;
  }

  inside(open: number): Range {
    return { from: open + 1, to: this.closers.get(open) ?? open + 1 };
  }

  /** The tokens of a range that are outside its brackets and pass a test. */
  findAll({ from, to }: Range, test: (at: number) => boolean): number[] {
    const found: number[] = [];
    for (let at = from; at < to; at = this.next(at)) if (test(at)) found.push(at);
    return found;
  }

  /** The entries of a list, which may end in a comma. */
  splitAtCommas(range: Range): Range[] {
    // The commas in `struct<a int, b int>` are part of a type.
    let angles = 0;
    const commas = this.findAll(range, (at) => {
      const text = this.tokens[at]?.text ?? '';
      if (text === '<' && this.isKeyword(at - 1, 'struct', 'array', 'map')) angles++;
      else if (/^>+$/.test(text)) angles = Math.max(0, angles - text.length);
      return text === ',' && angles === 0;
    });
    return [range.from - 1, ...commas]
      .map((comma, at) => ({ from: comma + 1, to: commas[at] ?? range.to }))
      .filter(({ from, to }) => from < to);
  }

  /** The brackets of a range that a token is in, innermost first. */
  findOpeners(at: number, range: Range): number[] {
    const opener = this.openers[at];
    return opener === undefined || opener < range.from ? [] : [opener, ...this.findOpeners(opener, range)];
  }

  /** In lower case. */
  wordsOf({ from, to }: Range): string[] {
    return this.tokens.slice(from, to).map(({ text }) => text.toLowerCase());
  }
}
