// Where the value after a name starts and ends.
import { classifyName, isPlaceholder, isTypeName, looksGenerated } from './names.js';

/** How a name is joined to its value: `a=b`, `a = b`, `a: b`, `--a b`, `a b`, or a syntax that leaves no doubt. */
export type Syntax = 'equals' | 'spaced' | 'colon' | 'flag' | 'space' | 'element';

export interface Site {
  name: string;
  /** The text just before the name. */
  before: string;
  /** What stands between the name and the value, or the value's quote. */
  separator: string;
  syntax: Syntax;
}

export interface Value {
  start: number;
  text: string;
  /** Empty for a bare value. */
  quote: string;
}

/** JSON inside JSON escapes its quotes, once for each level. CSV and SQL double them. */
const QUOTE = String.raw`(?:\\{0,7}["'\x60]|&quot;)`;
const CLOSE = String.raw`(?:""|${QUOTE}\]?|\]|\*\*)?`;
const GAP = String.raw`(?:\s|\\n){0,40}`;
const BLANK = '[ \\t]{0,40}';
const LIST = String.raw`(?:\[${GAP}(?=${QUOTE}))?`;
const CELL = String.raw` ${BLANK}\| ${BLANK}`;
const SEPARATORS = (
  [
    // `<password>x</password>`, and a name and a value that are fields of their own, as in Kubernetes and Hadoop.
    ['element', String.raw`(?<=<[\w.:-]+)(?: [^<>]{1,100})?>${GAP}(?:<!\[CDATA\[)?(?=[^<]{1,4000}</)`],
    ['element', String.raw`(?<=(?:name|key)="[\w.-]+)">(?=[^<]{1,4000}</)`],
    ['element', String.raw`</\w+>${GAP}<(?:value|string)>`],
    ['flag', String.raw`${CLOSE},?${GAP}(?<![\w.-])(?:${QUOTE})?[vV]alue${CLOSE}${BLANK}[:=]${BLANK}`],
    [
      'flag',
      String.raw`(?<=(?<![\w-])--?[\w.-]+)(?:${QUOTE},${GAP}(?=${QUOTE})|\n${BLANK}- |,? ${BLANK}(?:\\\n${BLANK})?)(?![ =-])`,
    ],
    ['equals', String.raw`=(?![=>\s])${LIST}|%3[Dd]`],
    ['spaced', String.raw`${CLOSE}(?:: (?:str|string))?${BLANK}(?:=>|:=|={1,3})${BLANK}${LIST}`],
    ['element', String.raw`:${BLANK}[|>][+-]?\r?\n(?=[ \t])`],
    ['colon', String.raw`:\r?\n[ \t]{1,40}(?=[^\s:"'-]{1,200}(?:\r?\n|$))`],
    [
      'colon',
      String.raw`(?: provided)?${CLOSE}${BLANK}:(?!:)(?:\*\*)?(?:${GAP}(?:\[${GAP})?(?=${QUOTE})|${BLANK})`,
    ],
    // A prompt and its answer.
    ['colon', String.raw`(?<=[Pp]assword) for (?:user )?\S{1,100}: (?=\S{1,200}?(?:[\r\n"]|\\n|$))`],
    // A row of two cells that is neither a count nor a table's header.
    [
      'colon',
      String.raw`(?<=(?<!\|[^\n]{0,100})\| ${BLANK}[\w.-]+)${CELL}(?=(?![\d,.%]{1,20} )[^\s|]{1,200} ${BLANK}\|(?![^\n]{0,100}\||\r?\n[|+ :]{1,4}-))`,
    ],
    [
      'space',
      String.raw`${QUOTE}, ?(?=${QUOTE}[^\s"']{1,200}${QUOTE}\))|${CELL}|(?: is| was)?[ \t]{1,40}|\((?=${QUOTE})`,
    ],
  ] as const
).map(([syntax, source]) => ({ syntax, pattern: new RegExp(source, 'y') }));

export function readSeparator(text: string, at: number): Pick<Site, 'syntax' | 'separator'> | undefined {
  for (const { syntax, pattern } of SEPARATORS) {
    pattern.lastIndex = at;
    const separator = pattern.exec(text)?.[0];
    if (separator) return { syntax, separator };
  }
  return undefined;
}

/** With a prefix such as Python's `b` or a wrapper such as `SecretStr(`. */
const OPENING = new RegExp(
  String.raw`^(?:[bruNE]|Secret\w{0,6}\(|(?:PASSWORD|password)\()?("""|'''|(?:''|"")(?=\w)|${QUOTE})`,
);
const SCHEME = /^(?:Basic|Bearer|Token|Digest|Negotiate|NTLM|ApiKey|Api-Key|Key|SSWS|OAuth) +/i;
/** The next field of a query, a connection string or a list. */
const NEXT_FIELD = String.raw`[&;,](?:\s|$|["']|[\w .-]{1,40}=)|%26\w{1,40}%3D`;
/** A quote inside a word belongs to it. */
const STRING_END = String.raw`\\[nr]|\\{0,7}["'\x60](?!\w)|</|\x1b|\\u001b`;
const WORD_END = new RegExp(String.raw`\s|${NEXT_FIELD}|${STRING_END}`);
const FIELD_END = new RegExp(String.raw`[\r\n]|\s[\w-]{1,40}=|${NEXT_FIELD}|${STRING_END}`);
const LINE_END = new RegExp(String.raw`[\r\n]| (?:#|--|[\w.-]{1,40}(?:: |=))|,(?:\s|$)|${STRING_END}`);
const HEADER_END = new RegExp(String.raw`[\r\n]|${STRING_END}`);

export function startsLine({ before }: Site): boolean {
  return /(?:^|\n|\\n)[ \t+-]*$/.test(before);
}

export function startsList({ separator }: Site): boolean {
  return /\[(?:\s|\\n)*$/.test(separator);
}

const NEXT_ITEM = new RegExp(`^${QUOTE},${GAP}(?=${QUOTE})`);

/** The value, or each item if it is a list of strings. */
export function* readValues(site: Site, rest: string): Generator<Value> {
  for (let at = 0; ;) {
    const value = readValue(site, rest.slice(at));
    yield { ...value, start: at + value.start };
    at += value.start + value.text.length;
    const comma = startsList(site) && NEXT_ITEM.exec(rest.slice(at))?.[0];
    if (!comma) return;
    at += comma.length;
  }
}

/** `rest` follows the separator. */
export function readValue(site: Site, rest: string): Value {
  if (site.syntax === 'element') return readElement(site, rest);
  const [opening = '', quote = ''] = OPENING.exec(rest) ?? [];
  const scheme = /auth|token/i.test(site.name) ? (SCHEME.exec(rest.slice(opening.length))?.[0] ?? '') : '';
  const start = opening.length + scheme.length;
  const body = rest.slice(start);
  if (quote) return { start, quote, text: body.slice(0, findClosingQuote(body, quote)) };
  // ODBC quotes with braces.
  const braced = site.syntax === 'equals' && /^\{[^{}\n]{1,200}\}/.exec(body)?.[0];
  const end = scheme ? WORD_END : chooseEnd(site, body);
  const text = braced || upTo(body, end);
  return { start, quote, text: end === FIELD_END ? text : trimEnding(text) };
}

function chooseEnd(site: Site, body: string): RegExp {
  const { name, syntax, before } = site;
  if (/cookie$/i.test(name) && syntax === 'colon') return HEADER_END;
  if (isPassphrase(site, body)) return LINE_END;
  if (syntax === 'colon' || syntax === 'spaced') return startsLine(site) ? LINE_END : WORD_END;
  // It may hold spaces in a connection string, or when the whole assignment is quoted.
  const isEnclosed =
    (/\S;$/.test(before) && /^[^\n;]{1,100};/.test(body)) ||
    (/["']$/.test(before) && /^[^\n"':]{1,100}["']/.test(body));
  return syntax === 'equals' && isEnclosed ? FIELD_END : WORD_END;
}

/** The start of a line, or the end of a log's prefix, such as `Task failed: `. */
const MESSAGE_START = /(?:^|\n|\\n|(?:[:\]]|:\d\d|INFO|DEBUG|ERROR)(?: -)? )[ \t+-]*$/;
/** As in `PASSWORD=x dbt build`. */
const COMMAND =
  /^(?:dbt|psql|pg_\w+|mysql\w*|snow\w*|duckdb|python[\d.]*|node|np[mx]|uv|docker|make|(?:ba)?sh)$/;

/** Whether a password goes on after its first word. One that looks generated is taken to be whole. */
export function isPassphrase({ name, before, syntax }: Site, body: string): boolean {
  if (syntax === 'flag' || syntax === 'space' || !/pass|pwd/i.test(name)) return false;
  const [, first, second = ''] = /^(\w+) (\w\S*)(?!\S)[^=]*$/.exec(upTo(body.slice(0, 100), LINE_END)) ?? [];
  if (!first || isPlaceholder(first) || isTypeName(first) || looksGenerated(first)) return false;
  return !COMMAND.test(second) && MESSAGE_START.test(before) && classifyName(name) === 'certain';
}

function readElement({ separator }: Site, rest: string): Value {
  if (!separator.startsWith(':')) return { start: 0, quote: '<', text: upTo(rest, /<\/|\]\]>/).trimEnd() };
  // A YAML block ends where its indentation does.
  const start = Math.max(0, rest.search(/[^ \t]/));
  return { start, quote: '|', text: upTo(rest.slice(start), new RegExp(`\\r?\\n(?![ \\t]{${start}})`)) };
}

/** A value whose quote is never closed, as in a log that was cut, ends with its line. */
function findClosingQuote(body: string, quote: string): number {
  for (let at = 0; at < body.length; at++) {
    if (body[at] === '\n' && quote.length !== 3) return at;
    if (quote === "'" && body.startsWith("''", at) && /\w/.test(body.charAt(at + 2))) at += 1;
    else if (body.startsWith(quote, at)) return at;
    // An escape is as long as the quote, and one more.
    else if (body.startsWith('\\'.repeat(quote.length), at)) at += quote.length;
  }
  return body.length;
}

function upTo(text: string, end: RegExp): string {
  const at = text.search(end);
  return at < 0 ? text : text.slice(0, at);
}

/** Leaves the punctuation of the sentence, and brackets that were opened before the value. */
function trimEnding(value: string): string {
  const opening: Record<string, string> = { ')': '(', ']': '[', '}': '{' };
  const endings = [
    ' ',
    '\t',
    '.',
    ',',
    ';',
    ':',
    ...Object.keys(opening).filter((end) => !value.includes(opening[end] ?? '')),
  ];
  let end = value.length;
  while (end > 0 && endings.includes(value.charAt(end - 1))) end -= 1;
  return value.slice(0, end);
}
