// Which columns some queries match against each other, going by names alone.
import type { Grammar } from './parser.js';
import { findSelects, tokensOf } from './selects.js';
import { codeTokens, is, toIdentifier, type Token } from './tokens.js';

const namesIn = (tokens: Token[]) => tokens.flatMap((token) => toIdentifier(token) ?? []);

/** It can take two columns for joined because others have their names, but it misses no plain equality. */
export class JoinedNames {
  private readonly pairs: [string[], string[]][] = [];
  private readonly aliases: [string[], string][] = [];

  constructor(queries: string[], grammar: Grammar) {
    for (const sql of queries) {
      const tokens = codeTokens(sql, grammar);
      for (const [at, token] of tokens.entries()) {
        if (is(token, '=', 'in')) this.pairs.push([readOperand(tokens, at, -1), readOperand(tokens, at, 1)]);
      }
      for (const select of findSelects(sql, grammar)) {
        for (const name of select.sources.flatMap(({ using }) => using)) this.pairs.push([[name], [name]]);
        for (const { value, names } of select.items)
          for (const name of names) this.aliases.push([namesIn(tokensOf(select, value)), name]);
      }
    }
  }

  /** With no `other`: whether it is matched against any column. */
  has(column: string, other?: string): boolean {
    const [own, theirs] = [this.listNames(column), other === undefined ? undefined : this.listNames(other)];
    const matches = (left: string[], right: string[]) =>
      left.some((name) => own.has(name)) && right.some((name) => theirs?.has(name) ?? true);
    return this.pairs.some(([left, right]) => matches(left, right) || matches(right, left));
  }

  /** A column's name, and those of the values computed from it. */
  private listNames(column: string): Set<string> {
    const names = new Set([column.toLowerCase()]);
    for (const name of names)
      for (const [inputs, alias] of this.aliases) if (inputs.includes(name)) names.add(alias);
    return names;
  }
}

const ENDS = 'on and or where when then else end join left inner from group order as ,'.split(' ');

/** The names on one side of an operator, up to the next keyword. */
function readOperand(tokens: Token[], at: number, step: 1 | -1): string[] {
  const side = step > 0 ? tokens.slice(at + 1, at + 12) : tokens.slice(Math.max(0, at - 11), at).toReversed();
  const end = side.findIndex((token) => is(token, ...ENDS));
  return namesIn(end < 0 ? side : side.slice(0, end));
}
