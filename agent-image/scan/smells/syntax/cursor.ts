import { clip } from '../../../../lib/util/text.js';
import { MASK } from '../../../sql/jinja-mask.js';
import { toIdentifier, type Token, tokenEnd, words } from '../../../sql/tokens.js';
import { ParseError, type QueryNode, type Span } from './tree.js';

const MAX_DEPTH = 200;

/** Never a bare column or alias. */
export const RESERVED = words(`
  select from where group having qualify order union intersect except minus on using join inner cross natural
  when then else and or not in is as with between like ilike rlike by distinct lateral case`);

/** A position in a list of tokens, and the steps that every part of the parser takes. */
export class Cursor {
  at = 0;
  /** The CTEs in scope, innermost last. A recursive one has no query while it is being read. */
  readonly ctes: Map<string, QueryNode | undefined>[] = [];
  /** Macros found where a clause, or the rest of one, could be. */
  readonly skipped: Span[] = [];
  private readonly keys: string[];
  private depth = 0;

  constructor(
    readonly tokens: Token[],
    /** Passed in, since expressions, tables and queries are mutually recursive. */
    readonly readQuery: (cursor: Cursor) => QueryNode,
  ) {
    this.keys = tokens.map(({ kind, text }) =>
      kind === 'word' || kind === 'symbol' ? text.toLowerCase() : '',
    );
  }

  token(ahead = 0): Token | undefined {
    return this.tokens[this.at + ahead];
  }

  /** The keyword or symbol here, in lower case. */
  key(ahead = 0): string {
    return this.keys[this.at + ahead] ?? '';
  }

  get start(): number {
    return this.token()?.start ?? this.end;
  }

  /** The end of the last token taken. */
  get end(): number {
    return tokenEnd(this.token(-1));
  }

  sees(...sequence: string[]): boolean {
    return sequence.every((key, ahead) => this.key(ahead) === key);
  }

  take(...sequence: string[]): boolean {
    const isThere = this.sees(...sequence);
    if (isThere) this.at += sequence.length;
    return isThere;
  }

  takeAny(...keys: string[]): string | undefined {
    const key = this.key();
    return keys.includes(key) && this.take(key) ? key : undefined;
  }

  expect(key: string): void {
    if (!this.take(key)) this.fail(`\`${key}\``);
  }

  name(): string {
    const name = toIdentifier(this.token()) ?? this.fail('a name');
    this.at++;
    return name;
  }

  /** Whether the token here has Jinja in it. */
  seesMacro(ahead = 0): boolean {
    return this.key(ahead).includes(MASK);
  }

  skipMacros(): boolean {
    const start = this.start;
    if (!this.seesMacro()) return false;
    while (this.seesMacro()) this.at++;
    this.skipped.push({ start, end: this.end });
    return true;
  }

  /** Skips a pair of brackets, and returns the words inside. */
  skipBrackets(): string[] {
    const from = this.at;
    this.expect('(');
    for (let depth = 1; depth > 0; this.at++) {
      if (!this.token()) this.fail('`)`');
      depth += Number(this.sees('(')) - Number(this.sees(')'));
    }
    return this.tokens.slice(from + 1, this.at - 1).map((token) => toIdentifier(token) ?? token.text);
  }

  seesQuery(ahead = 0): boolean {
    return ['select', 'with', 'from'].includes(this.key(ahead)) || this.seesValues(ahead);
  }

  seesValues(ahead = 0): boolean {
    return this.key(ahead) === 'values' && (this.key(ahead + 1) === '(' || this.seesMacro(ahead + 1));
  }

  /** Whether the bracket here holds a query, as `((select 1) union (select 2))` does and `((select 1) + 2)` does not. */
  opensQuery(ahead = 0): boolean {
    if (this.key(ahead) !== '(') return false;
    let opened = 1;
    while (this.key(ahead + opened) === '(') opened++;
    if (!this.seesQuery(ahead + opened)) return false;
    for (let next = ahead + opened, depth = opened; opened > 1 && this.token(next); next++) {
      depth += Number(this.key(next) === '(') - Number(this.key(next) === ')');
      if (depth === opened) continue;
      if (depth < opened && !AFTER_QUERY.has(this.key(next + 1))) return false;
      opened = Math.min(opened, depth);
    }
    return true;
  }

  subquery(): QueryNode {
    this.expect('(');
    const query = this.readQuery(this);
    this.expect(')');
    return query;
  }

  list<T>(read: () => T): T[] {
    const all = [read()];
    while (this.take(',') && !this.seesEndOfList()) all.push(read());
    return all;
  }

  nested<T>(read: () => T): T {
    if (++this.depth > MAX_DEPTH) throw new ParseError(`it nests more than ${MAX_DEPTH} deep`, this.start);
    const result = read();
    this.depth--;
    return result;
  }

  fail(expected: string): never {
    const text = this.token()?.text;
    const found = text?.includes(MASK) ? 'Jinja' : text ? `\`${clip(text, 30)}\`` : 'the end';
    throw new ParseError(`expected ${expected} but found ${found}`, this.start);
  }

  /** Some warehouses allow a trailing comma, and a Jinja loop that is rendered once can leave one. */
  private seesEndOfList(): boolean {
    return !this.token() || AFTER_LIST.has(this.key());
  }
}

const AFTER_QUERY = words(') union except minus intersect order limit');
const AFTER_LIST = words(') ] } ; from where group having qualify order union except intersect');
