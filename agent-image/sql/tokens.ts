type TokenKind = 'word' | 'quoted' | 'string' | 'number' | 'jinja' | 'comment' | 'symbol';

export interface Token {
  kind: TokenKind;
  text: string;
  /** UTF-16 offset in the source, so that edits can leave the rest of a file alone. */
  start: number;
}

const JINJA_BODY = String.raw`(?:'(?:\\[^]|[^'\\])*'|"(?:\\[^]|[^"\\])*"|[^'"])*?`;
const PATTERNS: [TokenKind, RegExp][] = [
  ['comment', /--[^\r\n]*|\/\*[^]*?(?:\*\/|$)|\{#[^]*?(?:#\}|$)/y],
  ['jinja', new RegExp(String.raw`\{\{${JINJA_BODY}\}\}|\{%${JINJA_BODY}%\}`, 'y')],
  ['string', /[eE]'(?:\\[^]|''|[^'\\])*'?|'[^']*(?:''[^']*)*'?|(\$(?:[A-Za-z_]\w*)?\$)[^]*?(?:\1|$)/y],
  ['quoted', /"[^"]*(?:""[^"]*)*"?/y],
  ['number', /\d[\d_]*(?:\.\d*)?(?:e[+-]?\d+)?/iy],
  ['word', /[\p{L}_][\p{L}\p{N}_$]*/uy],
  ['symbol', /::|->>?|=>|:=|\/\/|<=|>=|<>|!=|\|\||[^]/uy],
];

/** Splits SQL, with or without Jinja, into tokens. It accepts any text; only white space is left out. */
export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  const nextToken = /\S/g;
  for (let found = nextToken.exec(source); found; found = nextToken.exec(source)) {
    for (const [kind, pattern] of PATTERNS) {
      pattern.lastIndex = found.index;
      const text = pattern.exec(source)?.[0];
      if (!text) continue;
      tokens.push({ kind, text, start: found.index });
      nextToken.lastIndex = found.index + text.length;
      break;
    }
  }
  return tokens;
}

export function codeTokens(source: string): Token[] {
  return tokenize(source).filter((token) => token.kind !== 'comment');
}

/** The identifier that a token spells, in lower case. */
export function toIdentifier(token: Token | undefined): string | undefined {
  if (token?.kind === 'word') return token.text.toLowerCase();
  if (token?.kind === 'quoted') return token.text.slice(1, -1).replaceAll('""', '"').toLowerCase();
  return undefined;
}

/** Whether the token is one of these keywords or symbols. */
export function is(token: Token | undefined, ...texts: string[]): boolean {
  return (token?.kind === 'word' || token?.kind === 'symbol') && texts.includes(token.text.toLowerCase());
}

export const words = (text: string) => new Set(text.trim().split(/\s+/));

export interface Splice {
  start: number;
  end: number;
  text: string;
}

/** Applies replacements that do not overlap, and leaves every other character as it was. */
export function splice(source: string, splices: Splice[]): string {
  return splices
    .toSorted((a, b) => b.start - a.start)
    .reduce(
      (text, { start, end, text: inserted }) => text.slice(0, start) + inserted + text.slice(end),
      source,
    );
}

export function tokenEnd(token: Token | undefined): number {
  return token ? token.start + token.text.length : 0;
}

export function sourceText(sql: string, tokens: Token[]): string {
  return sql.slice(tokens[0]?.start ?? 0, tokenEnd(tokens.at(-1)));
}

const PIECE =
  /--[^\r\n]*|\/\/[^\r\n]*|\/\*[^]*?(?:\*\/|$)|\{#[^]*?#\}|\{\{[^]*?\}\}|\{%[^]*?%\}|\$\$[^]*?(?:\$\$|$)|"[^"]*"?|'(?:\\[^]|[^'\\])*'?|[\w$]+/g;

/** The same SQL, at the same offsets, without `\'` and `//` comments, which only some warehouses have. */
export function portable(sql: string): string {
  return sql.replace(PIECE, (piece) => {
    if (piece.startsWith('//')) return `--${piece.slice(2)}`;
    return piece.startsWith("'")
      ? piece.replace(/\\[^]/g, (escape) => (escape === "\\'" ? "''" : escape))
      : piece;
  });
}
